// The model's in-situ and benign regions and the reader's drawings: on the slide, in the list, and under a click.
import * as L from "./leaflet.js";
import { byId, element, notify } from "./dom.js";
import { act } from "./history.js";
import { COLORS, fill, label, LESIONS, map, outlined, shownMpp, toRings } from "./map.js";
import { review, watch } from "./review.js";

export const DRAWINGS = { exclude: "Exclusion", bed: "Drawn bed", invasive: "Invasive", ...LESIONS };
const FINEST_HATCHED_MPP = 0.6; // closer than that, cells are judged
const SKETCH = { color: "#1f5fae", weight: 2.5, dashArray: "4 6" };

const clickable = new WeakMap(); // by the element on the map
const isWaiting = (ring) => review.unsaved.some(({ action }) => action.ring_um === ring);

export const [regions, drawings] = [L.layerGroup(), L.layerGroup()];
const unsaved = L.layerGroup().addTo(map);
const showHatching = () => byId("map").classList.toggle("close", shownMpp() < FINEST_HATCHED_MPP);
map.on("zoomend", showHatching);
showHatching();
const waiting = () => review.unsaved.map(({ action }) => action).filter((action) => action.ring_um);
watch(() => waiting().map(({ id }) => id), () => fill(unsaved, waiting().flatMap(({ ring_um }) => outlined(toRings([ring_um]), SKETCH))));
watch(() => review.state.outlines, () => {
  fill(regions, review.outlines.regions.flatMap(regionShapes));
  drawings.clearLayers();
  byId("drawn").replaceChildren(...review.outlines.drawn.map(drawDrawing));
  byId("regions-switch").hidden = !review.outlines.regions.length;
});

/** What a click at this mouse event would do to a region, as a `hint` and a `run`. Not from deep inside one. */
export function regionUnder({ originalEvent }) {
  const found = clickable.get(originalEvent.target);
  return found && !found.shape.getBounds().contains(map.getBounds()) ? found : null;
}

function regionShapes({ kind, is_suspected, rings }) {
  const [ring_um, ...holes_um] = rings;
  const region = `the ${LESIONS[kind].toLowerCase()} region`;
  const words = is_suspected ? `taking ${region} out of the bed` : `marking ${region} as invasive`;
  const hint = is_suspected ? "suspected, and in your bed. Click to take it out." : "left out. Click to mark it as invasive.";
  const run = () => isWaiting(ring_um) || tell({ kind: is_suspected ? kind : "invasive", ring_um, holes_um }, words);
  const style = is_suspected ? { dashArray: "2 5" } : { fillColor: `url(#hatch-${kind})`, fillOpacity: 1 };
  return shapesOf(rings, { color: COLORS[LESIONS[kind]], ...style }, { hint: `${LESIONS[kind]}: ${hint}`, run });
}

/** Return its row for the list. */
function drawDrawing({ id, kind, number, rings }) {
  const name = `${DRAWINGS[kind]} ${number}`;
  const remove = () => review.unsaved.some(({ action }) => action.target === id) || tell({ kind: "remove", target: id }, `removing “${name}”`);
  const style = kind === "bed" || kind === "invasive" ? { dashArray: "6 6" } : { fillColor: `url(#hatch-${kind})`, fillOpacity: 1 };
  const hint = `${name}, by you. Click to take that back.`;
  const click = kind in LESIONS || kind === "invasive" ? { hint, run: remove } : null;
  const [casing, shape] = shapesOf(rings, { color: COLORS[LESIONS[kind] ?? "Tumor bed"], ...style }, click);
  const top = rings[0].reduce((highest, point) => (point[1] < highest[1] ? point : highest));
  drawings.addLayer(casing).addLayer(shape).addLayer(label(top, name, "drawing-name"));

  const light = (isLit) => () => shape.getElement()?.classList.toggle("lit", isLit);
  const show = element("button", { className: "link", onclick: () => map.fitBounds(shape.getBounds().pad(0.5)) }, name);
  const button = element("button", { className: "link", onclick: remove, ariaLabel: `Remove ${name}` }, "Remove");
  const row = element("li", { className: "line" }, show, button);
  for (const event of ["pointerenter", "focusin"]) row.addEventListener(event, light(true));
  for (const event of ["pointerleave", "focusout"]) row.addEventListener(event, light(false));
  return row;
}

function shapesOf(rings, style, click) {
  const options = { className: "region", fill: true, fillOpacity: 0, interactive: Boolean(click), ...style };
  const [casing, shape] = outlined(toRings(rings), options);
  if (click) shape.on("add", () => clickable.set(shape.getElement(), { ...click, shape }));
  return [casing, shape];
}

async function tell(fields, words) {
  if ((await act(fields, words)) === "logged") notify(`Done: ${words}. Z undoes that.`);
}
