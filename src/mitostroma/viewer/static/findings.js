// The figures of the result, as the server measured them.
import { all, area, byId, counted, element, press, say } from "./dom.js";
import { act } from "./history.js";
import { isSigned, onChange, review } from "./review.js";

const BED_SOURCES = { automatic: "Automatic", roi: "From your region", "whole image": "Whole image", drawn: "Drawn" };
const ENTRIES = ["tubules", "pleomorphism"];

const pointsOf = (button) => Number(button.value) || null;

export function addFindings() {
  for (const kind of ENTRIES) {
    for (const button of all(`#${kind} button`)) {
      const points = pointsOf(button);
      const words = points ? `${counted(points, "point")} for ${kind}` : `clearing ${kind}`;
      button.addEventListener("click", () => (review.unsaved.length || review.state[kind] !== points) && act({ kind, points }, words));
    }
  }
  let shown = null;
  onChange(() => {
    if (review.state === shown) return;
    shown = review.state;
    drawFigures(shown.figures);
    drawCount(shown);
    drawBed(shown);
    drawGrade(shown);
    byId("results").classList.toggle("closed", isSigned("slide"));
    byId("notes").replaceChildren(...shown.notes.map((note) => element("p", {}, note)));
    byId("notes").hidden = !shown.notes.length;
  });
}

/** Each place in the page names its figure, with the decimals and the unit that it is declared with. */
function drawFigures(figures) {
  for (const place of all("[data-figure]")) {
    const { figure, decimals, unit } = place.dataset;
    const value = figures[figure];
    place.textContent = typeof value === "number" ? `${value.toFixed(decimals)} ${unit}`.trim() : (value ?? "–");
    if (place.parentElement.matches("li")) place.parentElement.hidden = value === null;
  }
}

/** An automatic figure may come from another bed than the one that is shown. */
const automaticLabel = () => (review.outlines.drawn.length ? "Before your drawings" : "Automatic");

function drawCount({ figures, automatic, spots, chosen, cutoffs, highest_counts, has_candidates }) {
  const spot = spots[chosen];
  const score = figures.mitotic_score;
  byId("mitoses").hidden = byId("grading").hidden = !has_candidates;
  say("count", spot?.count ?? "–");
  const where = spot?.is_pinned ? ", pinned" : spots[1] ? `, hot spot ${chosen + 1}` : "";
  say("count-unit", spot ? `in ${area(spot.area_mm2)}${where}` : figures.tumor_bed_mm2 === null ? "not counted" : "no tumor bed");
  say("score-kind", spot?.undecided && score ? "provisional score" : "mitotic score");
  say("count-state", isSigned("mitoses") ? "Signed off" : !spot?.undecided ? "Not signed" : automatic ? "Provisional" : "Confirmed so far");
  byId("mitoses").classList.toggle("signed", isSigned("mitoses"));

  byId("gauge").hidden = byId("cutoffs").hidden = !cutoffs;
  if (cutoffs) {
    const { to_lower, to_higher } = cutoffs;
    const changes = [to_lower && `${to_lower} fewer would score ${score - 1}`, to_higher && `${to_higher} more would score ${score + 1}`];
    say("cutoffs", changes.filter(Boolean).join("\n"));
    drawGauge(spot.count, score, highest_counts);
  }
  const found = automatic?.hotspot_count ?? automatic?.mitoses ?? null;
  const estimate = automatic?.score_range ?? (automatic?.mitotic_score_low && "uncertain (1–3)");
  say("automatic-count", found === null ? "" : `${automaticLabel()}: ${counted(found, "figure")}${estimate ? `, estimated score ${estimate}` : ""}`);
}

/** The three scores side by side, with a needle at the count. */
function drawGauge(count, score, [first, second]) {
  const bands = [[0, first], [first + 1, second], [second + 1, 2 * second - first + 1]];
  const labels = [`≤ ${first}`, `${first + 1}–${second}`, `≥ ${second + 1}`];
  const [low, high] = bands[score - 1];
  const needle = element("i", {});
  needle.style.left = `${(100 * (Math.min(count, high) - low + 0.5)) / (high - low + 1)}%`;
  byId("gauge").replaceChildren(
    ...labels.map((label, at) => element("span", { className: at + 1 === score ? "here" : "" }, label, at + 1 === score && needle)),
  );
}

function drawBed({ figures, automatic, bed_notes, has_cells }) {
  byId("cell-shares").hidden = !has_cells;
  say("bed-state", isSigned("bed") ? "Signed off" : (BED_SOURCES[figures.bed_source] ?? "Not drawn yet"));
  byId("bed-state").closest("section").classList.toggle("signed", isSigned("bed"));
  const before = automatic && review.outlines.drawn.length && automatic.stroma_percent?.toFixed(1);
  const blind = !automatic && !isSigned("bed") ? "The stroma is shown once you have signed the bed." : "";
  say("automatic-bed", before ? `${automaticLabel()}: ${before} % in ${area(automatic.tumor_bed_mm2)}` : blind);
  byId("bed-notes").replaceChildren(...bed_notes.map((note) => element("p", { className: "caution" }, note)));
}

function drawGrade(state) {
  for (const kind of ENTRIES) {
    for (const button of all(`#${kind} button`)) press(button, state[kind] === pointsOf(button));
  }
  const terms = [state.tubules, state.pleomorphism, state.figures.mitotic_score];
  const sum = `${terms.join(" + ")} = ${terms[0] + terms[1] + terms[2]} points${isSigned("mitoses") ? "" : ", provisional"}`;
  say("grade", state.grade ? `Grade ${state.grade}` : "");
  say("grade-sum", state.grade ? sum : terms[2] === null ? "A grade needs a mitotic score." : "Optional: enter both for the grade.");
}
