// The figures of the result, as the server measured them.
import { all, area, byId, counted, element, press, say } from "./dom.js";
import { act, isSigned, onChange, review, takeBack } from "./review.js";

const BED_SOURCES = { automatic: "Automatic", roi: "From your region", "whole image": "Whole image", drawn: "Drawn" };
const ENTRIES = ["tubules", "pleomorphism"];

const percent = (value) => (value === null ? "–" : `${value.toFixed(1)} %`);

export function addFindings() {
  for (const kind of ENTRIES) {
    for (const button of all(`#${kind} button`)) {
      const points = Number(button.value);
      button.addEventListener("click", () => act({ kind, points: review.state[kind] === points ? null : points }));
    }
  }
  let shown = null;
  onChange(() => {
    if (review.state === shown) return;
    shown = review.state;
    drawCount(shown);
    drawBed(shown);
    drawGrade(shown);
    byId("notes").replaceChildren(...shown.notes.map((note) => element("p", {}, note)));
    byId("notes").hidden = !shown.notes.length;
  });
}

function drawCount({ figures, automatic, spots, chosen, cutoffs, highest_counts, threshold }) {
  const spot = spots[chosen];
  const score = figures.mitotic_score;
  byId("mitoses").hidden = byId("grading").hidden = threshold === null;
  say("count", spot?.count ?? "–");
  say("count-unit", spot ? `in ${area(spot.area_mm2)}${spots[1] ? `, hot spot ${chosen + 1}` : ""}` : "no tumor bed");
  say("score", score ?? "–");
  say("count-state", isSigned("mitoses") ? "Signed off" : spot?.undecided ? "Provisional" : "Not signed");
  byId("mitoses").classList.toggle("signed", isSigned("mitoses"));

  byId("gauge").hidden = byId("cutoffs").hidden = !cutoffs;
  if (cutoffs) {
    const { to_lower, to_higher } = cutoffs;
    const changes = [to_lower && `${to_lower} fewer would score ${score - 1}`, to_higher && `${to_higher} more would score ${score + 1}`];
    say("cutoffs", changes.filter(Boolean).join("\n"));
    drawGauge(spot.count, score, highest_counts);
  }
  const found = automatic.hotspot_count ?? automatic.mitoses;
  const range = automatic.score_range ? `, score ${automatic.score_range}` : "";
  say("automatic-count", found === null ? "" : `Automatic: ${counted(found, "figure")}${range}`);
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

function drawBed({ figures, automatic, drawn, bed_notes }) {
  say("bed-state", isSigned("bed") ? "Signed off" : BED_SOURCES[figures.bed_source]);
  byId("bed-state").closest("section").classList.toggle("signed", isSigned("bed"));
  say("stroma", percent(figures.stroma_percent));
  say("field-stroma", percent(figures.field_stroma_percent));
  say("bed-area", area(figures.tumor_bed_mm2));
  say("automatic-bed", drawn.length ? `Automatic: ${percent(automatic.stroma_percent)} in ${area(automatic.tumor_bed_mm2)}` : "");
  byId("drawn").replaceChildren(
    ...drawn.map(({ id, kind }, at) => {
      const number = drawn.slice(0, at + 1).filter((other) => other.kind === kind).length;
      const remove = element("button", { className: "link", onclick: () => takeBack(id) }, "Remove");
      return element("li", { className: "line" }, `${kind === "bed" ? "Drawn bed" : "Excluded region"} ${number}`, remove);
    }),
  );
  byId("bed-notes").replaceChildren(...bed_notes.map((note) => element("p", { className: "caution" }, note)));
}

function drawGrade(state) {
  for (const kind of ENTRIES) {
    for (const button of all(`#${kind} button`)) press(button, state[kind] === Number(button.value));
  }
  const terms = [state.tubules, state.pleomorphism, state.figures.mitotic_score];
  const sum = `${terms.join(" + ")} = ${terms[0] + terms[1] + terms[2]} points${isSigned("mitoses") ? "" : ", provisional"}`;
  say("grade", state.grade ? `Grade ${state.grade}` : "");
  say("grade-sum", state.grade ? sum : terms[2] === null ? "A grade needs a mitotic score." : "Optional: enter both for the grade.");
}
