// What to do next, shown in place of the current figure when there is none.
import { currentFigure, currentSpot, select, undecidedIn } from "./cursor.js";
import { byId, counted, element } from "./dom.js";
import { spotName } from "./gallery.js";
import { isSigned, onChange, review } from "./review.js";

/** The hot spots that are not reviewed and would replace the count if their figures were confirmed. */
export function rivals() {
  const { spots, chosen } = review.state;
  return spots.filter((spot) => spot.undecided && spot.count > spots[chosen].count);
}

export const couldRaiseScore = (spot) => spot.score > review.state.figures.mitotic_score;

export function addAdvice({ openSpot, startSigning }) {
  let shown = null;
  onChange(() => {
    byId("advice").hidden = Boolean(currentFigure());
    if (currentFigure()) return;
    const { title, lines, steps = [] } = advise(openSpot, startSigning);
    const signature = JSON.stringify([review.state.version, title, lines, steps]);
    if (signature === shown) return;
    shown = signature;
    const buttons = steps.map(({ label, run }, index) =>
      element("button", { onclick: run, className: index ? "" : "primary" }, label, !index && element("kbd", {}, "Enter")),
    );
    byId("advice").replaceChildren(element("h2", {}, title), ...lines.map((line) => element("p", {}, line)), ...buttons);
  });
}

function advise(openSpot, startSigning) {
  const { spots, threshold } = review.state;
  const spot = currentSpot();
  if (!spot) {
    const why = threshold === null ? "Mitoses were not searched for on this slide." : "The tumor bed is empty. Draw one.";
    return { title: "No figures to review", lines: [why] };
  }
  const open = (other) => ({ label: `Review ${spotName(other).toLowerCase()}`, run: () => openSpot(spots.indexOf(other), true) });
  if (undecidedIn(spot.figures).length) {
    return { title: spotName(spot), lines: ["There are figures to decide."], steps: [open(spot)] };
  }
  if (review.unsaved.length) return { title: "Saving…", lines: [] };

  const title = `${spotName(spot)}: ${counted(spot.count, "mitosis", "mitoses")}`;
  if (spots[0].undecided) {
    return { title, lines: [`${spotName(spots[0])} must be reviewed before signing.`], steps: [open(spots[0])] };
  }
  if (isSigned("mitoses") && isSigned("bed")) {
    const next = { label: "Next slide to review", run: () => byId("next-slide").click() };
    return { title: "Signed off", lines: ["The summary, the GeoJSON files and the report show this review."], steps: [next] };
  }
  const [rival] = rivals().sort((a, b) => b.count - a.count);
  const [nearMiss] = undecidedIn(spot.near_misses);
  const steps = [{ label: "Go to sign-off", run: startSigning }];
  const lines = [spot.figures.length ? "Every figure is decided." : "The detector proposed no figure here."];
  if (nearMiss) steps.push({ label: "Look at the near misses", run: () => select(nearMiss) });
  if (rival && couldRaiseScore(rival)) {
    lines.push(`${spotName(rival)} has a provisional ${rival.count}, which could raise the score to ${rival.score}.`);
    steps.unshift(open(rival));
  } else if (rival) {
    lines.push(`${spotName(rival)} has a provisional ${rival.count}, which would not change the score.`);
  }
  return { title, lines, steps };
}
