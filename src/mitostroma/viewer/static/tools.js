// What a click or a drag on the slide does.
import * as L from "./leaflet.js";
import { selectNear } from "./cursor.js";
import { all, byId, press } from "./dom.js";
import { mppOf, toLatLng, toPoint } from "./map.js";
import { act } from "./review.js";

const HOW_TO_DRAW = "Drag around it, or click its corners and press Enter.";
const HINTS = {
  add: "Click on the mitosis. Esc to stop.",
  addFromAfar: "Click to zoom in, then click on the mitosis. Esc to stop.",
  pin: "Click where the hot spot's centre should be. Esc to cancel.",
  exclude: `Exclude a region. ${HOW_TO_DRAW} Esc to cancel.`,
  bed: `Draw the tumor bed. ${HOW_TO_DRAW} Esc to cancel.`,
};
const REACH_PX = 10;
const STROKE_PX = 4;
const COARSEST_FOR_ADDING_MPP = 1.1; // from further out, a click could not say which cell it means

export function addTools(map) {
  const container = map.getContainer();
  const sketch = L.polygon([], { color: "#1f5fae", weight: 2.5, fillOpacity: 0.1, interactive: false }).addTo(map);
  let tool = null;
  let ring = [];
  let stroke = null; // while the button is down: whether it has become a freehand line

  const isDrawing = () => tool === "exclude" || tool === "bed";
  const isTooFar = () => tool === "add" && mppOf(map) > Math.max(COARSEST_FOR_ADDING_MPP, map.options.slide.mpp);
  const pixelsApart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) / mppOf(map);
  const pointOf = (event) => toPoint(map.mouseEventToLatLng(event));

  function choose(wanted) {
    tool = wanted === tool ? null : wanted;
    [ring, stroke] = [[], null];
    sketch.setLatLngs([]);
    map.dragging[isDrawing() ? "disable" : "enable"]();
    map.doubleClickZoom[tool ? "disable" : "enable"]();
    container.classList.toggle("aiming", tool !== null);
    for (const button of all("#tools button")) press(button, button.dataset.tool === tool);
    showHint();
  }

  function showHint() {
    byId("hint").hidden = tool === null;
    byId("hint").textContent = HINTS[isTooFar() ? "addFromAfar" : tool] ?? "";
  }

  function finishShape() {
    if (ring.length < 3) return;
    act({ kind: tool, ring_um: ring });
    choose(null);
  }

  map.on("zoomend", showHint);
  map.on("click", async ({ latlng, originalEvent }) => {
    const point = toPoint(latlng);
    if (originalEvent.detail > 1) return; // the second half of a double click
    if (tool === null) {
      selectNear(point, { movesMap: false }, Math.max(12, REACH_PX * mppOf(map)));
    } else if (isTooFar()) {
      map.setView(latlng, 0);
    } else if (tool === "add") {
      if (await act({ kind: "add", point_um: point })) selectNear(point, { movesMap: false });
    } else if (tool === "pin") {
      choose(null);
      act({ kind: "pin", point_um: point });
    }
  });

  container.addEventListener("pointerdown", (event) => {
    if (!isDrawing() || event.button !== 0 || event.target.closest(".leaflet-control")) return;
    const point = pointOf(event);
    container.setPointerCapture(event.pointerId);
    stroke = { isFreehand: false, closes: [ring[0], ring.at(-1)].some((end) => end && pixelsApart(end, point) < REACH_PX) };
    if (!stroke.closes) ring.push(point);
  });
  container.addEventListener("pointermove", (event) => {
    if (!isDrawing() || !ring.length) return;
    const point = pointOf(event);
    if (stroke && pixelsApart(point, ring.at(-1)) > (stroke.isFreehand ? STROKE_PX : 2 * REACH_PX)) {
      stroke.isFreehand = true;
      ring.push(point);
    }
    sketch.setLatLngs([...ring, point].map(toLatLng));
  });
  // Not on pointerup: the click that follows it would then be taken as picking a figure.
  container.addEventListener("click", () => {
    const isFinished = stroke?.isFreehand || stroke?.closes;
    stroke = null;
    if (isFinished) finishShape();
  });

  for (const button of all("#tools button")) button.addEventListener("click", () => choose(button.dataset.tool));
  choose(null);
  return { cancel: () => choose(null), finishShape, isDrawing };
}
