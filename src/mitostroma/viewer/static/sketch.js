// An outline in the making: a click places a corner, a drag with Shift traces, and a plain drag moves the slide.
import * as L from "./leaflet.js";
import { map, shownMpp, toLatLng, toPoint } from "./map.js";
import { changed, review } from "./review.js";

const REACH_PX = 10;
const STROKE_PX = 4;
const LEAST_WIDTH_PX = 2;

export function addSketch(isDrawing) {
  const container = map.getContainer();
  const line = L.polygon([], { color: "#1f5fae", weight: 2.5, fillOpacity: 0.1, interactive: false }).addTo(map);
  let strokes = []; // a corner is a stroke of one point
  let isTracing = false;

  const ring = () => strokes.flat();
  const pixelsApart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) / shownMpp();
  const pointOf = (event) => toPoint(map.mouseEventToLatLng(event));

  function draw(...ahead) {
    line.setLatLngs([...ring(), ...ahead].map(toLatLng));
    if (review.hasOpenOutline === strokes.length > 0) return;
    review.hasOpenOutline = strokes.length > 0;
    changed();
  }

  container.addEventListener("pointerdown", (event) => {
    isTracing = isDrawing() && event.shiftKey && event.button === 0 && !event.target.closest(".leaflet-control");
    if (!isTracing) return;
    container.setPointerCapture(event.pointerId);
    strokes.push([pointOf(event)]);
  });
  // Or Shift would extend a selection of text, and take the keys there.
  container.addEventListener("mousedown", (event) => isTracing && event.preventDefault());
  container.addEventListener("pointermove", (event) => {
    if (!strokes.length) return;
    const point = pointOf(event);
    if (isTracing && pixelsApart(point, strokes.at(-1).at(-1)) > STROKE_PX) strokes.at(-1).push(point);
    draw(point);
  });
  container.addEventListener("lostpointercapture", () => (isTracing = false));

  return {
    ring,
    /** Return whether the click closes the outline instead: it is on its first corner, or again on its last. */
    place(point) {
      const closes = [ring()[0], ring().at(-1)].some((end) => end && pixelsApart(end, point) < REACH_PX);
      if (!closes) strokes.push([point]);
      draw();
      return closes && ring().length > 2;
    },
    takeBack() {
      strokes.pop();
      draw();
    },
    reset(corners = []) {
      strokes = corners.map((corner) => [corner]);
      draw();
    },
    /** False if every point lies on one straight line. */
    enclosesArea() {
      const [first, ...others] = ring();
      const far = others.reduce((a, b) => (pixelsApart(b, first) > pixelsApart(a, first) ? b : a), first);
      const off = ([x, y]) => Math.abs((far[0] - first[0]) * (y - first[1]) - (far[1] - first[1]) * (x - first[0]));
      return others.some((point) => off(point) > LEAST_WIDTH_PX * pixelsApart(far, first) * shownMpp() ** 2);
    },
  };
}
