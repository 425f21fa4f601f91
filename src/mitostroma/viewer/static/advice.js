// What to do next. Enter does it, and it is shown in place of the current candidate when there is none.
import { currentCandidate, currentSpot, hasVerdicts, select, selectSpot, undecidedIn } from "./cursor.js";
import { byId, counted, element, onClick } from "./dom.js";
import { missingEntry } from "./findings.js";
import { hasUnseenNearMisses, showNearMisses, spotName } from "./gallery.js";
import { showTissue } from "./map.js";
import { isSigned, onChange, review, watch } from "./review.js";
import { startSigning, verdictText } from "./signing.js";

let hasSeenBed = false;
let isGrading = false;
const signing = { label: "Go to sign-off", run: goToSigning };
export const goOn = () => advise().steps?.[0].run();

onClick("#go-on", goOn);
onChange(() => {
  const isCounting = Boolean(currentCandidate());
  byId("advice").hidden = isCounting;
  if (isCounting) [hasSeenBed, isGrading] = [true, false];
});
watch(() => [review.state.version, advise()], () => {
  const { title, lines = [], steps = [] } = advise();
  byId("go-on").firstElementChild.textContent = steps[0]?.label ?? title;
  const buttons = steps.map(({ label, run }, index) =>
    element("button", { onclick: run, className: index ? "" : "primary" }, label, !index && element("kbd", {}, "Enter")),
  );
  byId("advice").replaceChildren(element("h2", {}, title), ...lines.map((line) => element("p", {}, line)), ...buttons);
});

function goToSigning() {
  select(null);
  if (!isSigned("bed")) showTissue(); // which she is about to sign
  startSigning();
}

function advise() {
  const { spots, measurements, stage, warnings } = review.state;
  const spot = currentSpot();
  const open = (other) => ({
    label: `Review ${spotName(other).toLowerCase()}`,
    run: () => ((hasSeenBed = true), selectSpot(spots.indexOf(other))),
  });
  if (stage === "reviewed" && !review.unsaved.length) {
    const next = { label: "Next slide to review", run: () => byId("next-slide").click() };
    return { title: isSigned("slide") ? verdictText() : "Signed off", lines: ["This slide is finished."], steps: [next] };
  }
  if (measurements.tumor_bed_mm2 === null) {
    const lines = ["It may well hold invasive tumor. Draw the bed around that, and count there.", "Or close the slide with a verdict of your own."];
    const draw = { label: "Draw the bed", run: () => document.querySelector("[data-tool=bed]").click() };
    return { title: "The models cannot read this slide", lines, steps: [draw, signing] };
  }
  if (warnings.searching) return { title: "Searching for mitoses…", lines: ["A large outline can take some minutes."] };
  if (!spot) {
    const lines = measurements.tumor_bed_mm2 === 0
      ? ["There is no tumor bed. If there is invasive tumor, click on a hatched region to mark it so, or draw the bed.", "If not, close the slide with “No invasive tumor”."]
      : ["Mitoses cannot be counted in this bed: see the notes."];
    return { title: "No mitoses to review", lines, steps: [signing] };
  }
  if (!(hasSeenBed || hasVerdicts() || isSigned("bed"))) {
    const lines = ["The black outline should hold the invasive tumor, and nothing else. If it does not, correct it with the tools above the slide."];
    return { title: "First check the tumor bed", lines, steps: [open(spot)] };
  }
  if (undecidedIn(spot.candidates).length) return { title: spotName(spot), lines: ["There are candidates to decide."], steps: [open(spot)] };
  if (review.unsaved.length) return { title: review.outage ? "Waiting to save" : "Saving…" };

  const owed = spots[0].undecided ? spots[0] : spots.find((other) => other.is_rival);
  const entry = !owed && measurements.mitotic_score && !isSigned("mitoses") && missingEntry();
  if (entry && isGrading) return { title: "Nottingham grade", lines: [`${entry.title}: press 1, 2 or 3.`, ...entry.hints], steps: [{ ...signing, label: "Sign off without a grade" }] };

  const lines = [spot.candidates.length ? "Every candidate is decided." : "The detector found no mitosis here."];
  const grading = { label: "Go on to the grade", run: () => ((isGrading = true), select(null)) };
  const steps = [owed ? open(owed) : entry ? grading : signing];
  if (owed) lines.push(`${spotName(owed)} ${owed === spots[0] ? "must be reviewed too" : "could raise the score, so it must be reviewed too"}.`);
  if (hasUnseenNearMisses(spot) && !isSigned("mitoses")) steps.unshift({ label: "Look over the near misses", run: showNearMisses });
  return { title: `${spotName(spot)}: ${counted(spot.count, "mitosis", "mitoses")}`, lines, steps };
}
