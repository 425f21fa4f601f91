// The model's in-situ and benign regions and the reader's drawings: on the slide, in the list, and under a click.
import * as L from "./leaflet.js";
import { byId, element, notify } from "./dom.js";
import { act } from "./history.js";
import { COLORS, fill, mppOf, outlined, toLatLng, toRings } from "./map.js";
import { review, watch } from "./review.js";

const LESIONS = JSON.parse(byId("review").dataset.lesions); // titles by kind
export const DRAWINGS = { exclude: "Exclusion", bed: "Drawn bed", invasive: "Invasive", ...LESIONS };
const FINEST_HATCHED_MPP = 0.6; // closer than that, cells are judged
const SKETCH = { color: "#1f5fae", weight: 2.5, dashArray: "4 6" };

const clickable = new WeakMap(); // by the element on the map
const isWaiting = (ring) => review.unsaved.some(({ action }) => action.ring_um === ring);

/** Draw into `groups.regions` and `groups.bed`. */
export function addRegions(map, groups) {
  const [drawings, unsaved] = [L.layerGroup().addTo(groups.bed), L.layerGroup().addTo(map)];
  const showHatching = () => byId("map").classList.toggle("close", mppOf(map) < FINEST_HATCHED_MPP);
  map.on("zoomend", showHatching);
  showHatching();
  const waiting = () => review.unsaved.map(({ action }) => action).filter((action) => action.ring_um);
  watch(() => waiting().map(({ id }) => id), () => fill(unsaved, waiting().flatMap(({ ring_um }) => outlined(toRings([ring_um]), SKETCH))));
  watch(() => review.state.outlines, () => {
    const shown = review.outlines;
    groups.regions.clearLayers();
    drawings.clearLayers();
    for (const region of shown.regions) drawRegion(region, groups.regions);
    byId("drawn").replaceChildren(...shown.drawn.map((drawing) => drawDrawing(drawing, drawings, map)));
    byId("regions-switch").hidden = !shown.regions.length;
  });
}

/** What a click at this mouse event would do to a region, as a `hint` and a `run`. Not from deep inside one. */
export function regionUnder(map, { originalEvent }) {
  const found = clickable.get(originalEvent.target);
  return found && !found.shape.getBounds().contains(map.getBounds()) ? found : null;
}

function drawRegion({ kind, is_suspected, rings }, group) {
  const [ring_um, ...holes_um] = rings;
  const region = `the ${LESIONS[kind].toLowerCase()} region`;
  const words = is_suspected ? `taking ${region} out of the bed` : `marking ${region} as invasive`;
  const hint = is_suspected ? "suspected, and in your bed. Click to take it out." : "left out. Click to mark it as invasive.";
  const run = () => isWaiting(ring_um) || tell({ kind: is_suspected ? kind : "invasive", ring_um, holes_um }, words);
  const style = is_suspected ? { dashArray: "2 5" } : { fillColor: `url(#hatch-${kind})`, fillOpacity: 1 };
  drawShape(rings, { color: COLORS[LESIONS[kind]], ...style }, group, { hint: `${LESIONS[kind]}: ${hint}`, run });
}

/** Return its row for the list. */
function drawDrawing({ id, kind, number, rings }, group, map) {
  const name = `${DRAWINGS[kind]} ${number}`;
  const remove = () => review.unsaved.some(({ action }) => action.target === id) || tell({ kind: "remove", target: id }, `removing “${name}”`);
  const style = kind === "bed" || kind === "invasive" ? { dashArray: "6 6" } : { fillColor: `url(#hatch-${kind})`, fillOpacity: 1 };
  const hint = `${name}, by you. Click to take that back.`;
  const click = kind in LESIONS || kind === "invasive" ? { hint, run: remove } : null;
  const shape = drawShape(rings, { color: COLORS[LESIONS[kind] ?? "Tumor bed"], ...style }, group, click);
  const top = rings[0].reduce((highest, point) => (point[1] < highest[1] ? point : highest));
  const icon = L.divIcon({ className: "drawing-name", html: element("b", {}, name), iconSize: null });
  group.addLayer(L.marker(toLatLng(top), { icon, interactive: false, keyboard: false }));

  const light = (isLit) => () => shape.getElement()?.classList.toggle("lit", isLit);
  const show = element("button", { className: "link", onclick: () => map.fitBounds(shape.getBounds().pad(0.5)) }, name);
  const button = element("button", { className: "link", onclick: remove, ariaLabel: `Remove ${name}` }, "Remove");
  const row = element("li", { className: "line" }, show, button);
  for (const event of ["pointerenter", "focusin"]) row.addEventListener(event, light(true));
  for (const event of ["pointerleave", "focusout"]) row.addEventListener(event, light(false));
  return row;
}

function drawShape(rings, style, group, click) {
  const options = { className: "region", fill: true, fillOpacity: 0, interactive: Boolean(click), ...style };
  const [casing, shape] = outlined(toRings(rings), options);
  if (click) shape.on("add", () => clickable.set(shape.getElement(), { ...click, shape }));
  group.addLayer(casing).addLayer(shape);
  return shape;
}

async function tell(fields, words) {
  if ((await act(fields, words)) === "logged") notify(`Done: ${words}. Z undoes that.`);
}
