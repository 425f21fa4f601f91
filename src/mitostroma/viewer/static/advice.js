// What to do next. Enter does it, and it is shown in place of the current figure when there is none.
import { currentFigure, currentSpot, selectSpot, undecidedIn } from "./cursor.js";
import { byId, counted, element } from "./dom.js";
import { spotName } from "./gallery.js";
import { hasUnseenNearMisses, showNearMisses } from "./near-misses.js";
import { isSigned, onChange, review } from "./review.js";
import { verdictText } from "./signing.js";

export function addAdvice(startSigning) {
  const signing = { label: "Go to sign-off", run: startSigning };
  const goOn = () => advise(signing).steps?.[0].run();
  let shown = null;
  byId("go-on").addEventListener("click", goOn);
  onChange(() => {
    const { title, lines = [], steps = [] } = advise(signing);
    byId("advice").hidden = Boolean(currentFigure());
    byId("go-on").firstElementChild.textContent = steps[0]?.label ?? title;
    const signature = JSON.stringify([review.state.version, title, lines, steps]);
    if (signature === shown) return;
    shown = signature;
    const buttons = steps.map(({ label, run }, index) =>
      element("button", { onclick: run, className: index ? "" : "primary" }, label, !index && element("kbd", {}, "Enter")),
    );
    byId("advice").replaceChildren(element("h2", {}, title), ...lines.map((line) => element("p", {}, line)), ...buttons);
  });
  return goOn;
}

function advise(signing) {
  const { spots, figures, stage } = review.state;
  const spot = currentSpot();
  const open = (other) => ({ label: `Review ${spotName(other).toLowerCase()}`, run: () => selectSpot(spots.indexOf(other)) });
  if (stage === "reviewed" && !review.unsaved.length) {
    const next = { label: "Next slide to review", run: () => byId("next-slide").click() };
    return { title: isSigned("slide") ? verdictText() : "Signed off", lines: ["This slide is finished."], steps: [next] };
  }
  if (figures.tumor_bed_mm2 === null) {
    const lines = ["It may well hold invasive tumor. Draw the bed around that, and count there.", "Or close the slide with a verdict of your own."];
    const draw = { label: "Draw the bed", run: () => document.querySelector("[data-tool=bed]").click() };
    return { title: "The models cannot read this slide", lines, steps: [draw, signing] };
  }
  if (!spot) {
    const lines = figures.tumor_bed_mm2 === 0
      ? ["There is no tumor bed. If there is invasive tumor, click on a hatched region to put it in, or draw the bed.", "If not, close the slide with “No invasive tumor”."]
      : ["Mitoses were not searched for on this slide."];
    return { title: "No figures to review", lines, steps: [signing] };
  }
  if (undecidedIn(spot.figures).length) return { title: spotName(spot), lines: ["There are figures to decide."], steps: [open(spot)] };
  if (review.unsaved.length) return { title: review.outage ? "Waiting to save" : "Saving…" };

  const title = `${spotName(spot)}: ${counted(spot.count, "mitosis", "mitoses")}`;
  const lines = [spot.figures.length ? "Every figure is decided." : "The detector proposed no figure here."];
  const owed = spots[0].undecided ? spots[0] : spots.find((other) => other.is_rival);
  const steps = [owed ? open(owed) : signing];
  if (owed) lines.push(`${spotName(owed)} ${owed === spots[0] ? "must be reviewed too" : "could raise the score, so it must be reviewed too"}.`);
  if (hasUnseenNearMisses(spot) && !isSigned("mitoses")) steps.unshift({ label: "Look over the near misses", run: showNearMisses });
  return { title, lines, steps };
}
