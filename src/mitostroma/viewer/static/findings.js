// The measurements, as the server made them, and the entries for the grade.
import { all, area, byId, counted, element, onClick, press, say } from "./dom.js";
import { act } from "./history.js";
import { isSigned, loaded, pointsFor, review, watch } from "./review.js";

await loaded;

const BED_SOURCES = { automatic: "Automatic", roi: "From your region", "whole image": "Whole image", drawn: "Drawn" };
const ENTRIES = ["tubules", "pleomorphism"];

const pointsOf = (button) => Number(button.value) || null;

const enter = (kind, points) =>
  pointsFor(kind) === points || act({ kind, points }, points ? `${counted(points, "point")} for ${kind}` : `clearing ${kind}`);

/** The first entry that the grade still needs, with its `title` and what each number of points means. */
export function missingEntry() {
  const kind = ENTRIES.find((one) => !pointsFor(one));
  const hints = all(`#${kind} [value]`).map((button) => `${button.value}: ${button.title}`);
  return kind && { kind, title: byId(`${kind}-title`).textContent, hints };
}

export const enterPoints = (points) => review.state.has_candidates && missingEntry() && enter(missingEntry().kind, points);

for (const kind of ENTRIES) onClick(`#${kind} button`, (button) => enter(kind, pointsOf(button)));
watch(() => review.state.version, () => {
  for (const draw of [drawMeasurements, drawCount, drawBed, drawGrade]) draw(review.state);
  byId("results").classList.toggle("closed", isSigned("slide"));
  byId("notes").replaceChildren(...review.state.notes.map((note) => element("p", {}, note)));
});

/** Each place in the page names its measurement, with the decimals and the unit that it is declared with. */
function drawMeasurements({ measurements }) {
  for (const place of all("[data-measurement]")) {
    const { measurement, decimals, unit } = place.dataset;
    const value = measurements[measurement];
    place.textContent = typeof value === "number" ? `${value.toFixed(decimals)} ${unit}`.trim() : (value ?? "–");
    if (place.parentElement.matches("li")) place.parentElement.hidden = value === null;
  }
}

/** An automatic measurement may come from another bed than the one that is shown. */
const automaticLabel = () => (review.outlines.drawn.length ? "Before your drawings" : "Automatic");

/** Until the hot spot is decided, the count and the score are those of the report. */
function drawCount({ measurements, automatic, spots, chosen, cutoffs, has_candidates }) {
  const spot = spots[chosen];
  const isDetected = Boolean(automatic && spot?.undecided);
  const score = measurements.mitotic_score;
  byId("mitoses").hidden = byId("grading").hidden = !has_candidates;
  byId("mitoses").classList.toggle("signed", isSigned("mitoses"));
  say("count-state", isSigned("mitoses") ? "Signed off" : !spot?.undecided ? "Not signed" : automatic ? "Detected" : "Confirmed so far");
  say("count", (isDetected ? spot.detected : spot?.count) ?? "–");
  say("count-unit", spot ? `in ${area(spot.area_mm2)}${spots[1] ? `, hot spot ${spot.number}` : ""}` : measurements.tumor_bed_mm2 === 0 ? "no tumor bed" : "not counted");
  say("score", measurements.score_range ?? "–");
  say("score-kind", !isDetected || !spot.circle ? "mitotic score" : score ? "estimated score" : "could be 1, 2 or 3");
  byId("estimate").hidden = measurements.hotspot_estimate === null;
  byId("so-far").hidden = !isDetected;
  say("running", spot?.count ?? "–");

  const { to_lower, to_higher } = cutoffs ?? {};
  const changes = [to_lower && `${to_lower} fewer would score ${score - 1}`, to_higher && `${to_higher} more would score ${score + 1}`];
  say("cutoffs", changes.filter(Boolean).join("\n"));
  const found = isDetected ? null : (automatic?.hotspot_count ?? automatic?.mitoses ?? null);
  say("automatic-count", found === null ? "" : `${automaticLabel()}: ${found} detected${automatic.score_range ? `, estimated score ${automatic.score_range}` : ""}`);
}

function drawBed({ measurements, automatic, bed_notes, has_cells }) {
  const isCorrected = review.outlines.drawn.some(({ kind }) => kind !== "bed");
  byId("cell-shares").hidden = !has_cells;
  say("bed-state", isSigned("bed") ? "Signed off" : isCorrected ? "Corrected" : (BED_SOURCES[measurements.bed_source] ?? "Not drawn yet"));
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
  const terms = [state.tubules, state.pleomorphism, state.measurements.mitotic_score];
  const sum = `${terms.join(" + ")} = ${terms[0] + terms[1] + terms[2]} points${isSigned("mitoses") ? "" : ", not signed"}`;
  say("grade", state.grade ? `Grade ${state.grade}` : "");
  say("grade-sum", state.grade ? sum : "A grade needs both entries, and a confirmed score.");
}
