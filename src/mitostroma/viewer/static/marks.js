// The candidates on the slide: dots from afar, and from near a ring around each one in view.
import * as L from "./leaflet.js";
import { byId } from "./dom.js";
import { COLORS, fill, map, outlined, shownMpp, toLatLng } from "./map.js";
import { onChange, review } from "./review.js";

const VERDICT_COLORS = { "": COLORS.Mitosis, accepted: COLORS.Confirmed, added: COLORS.Confirmed, rejected: COLORS.Rejected };
const RING_UM = 12; // wide enough to leave a candidate uncovered
const SMALLEST_RING_PX = 6;

export const marks = L.layerGroup();
const renderer = L.canvas(); // there can be thousands of dots
let shown = null;

function draw() {
  const radiusPx = RING_UM / shownMpp();
  const isNear = radiusPx >= SMALLEST_RING_PX;
  const wanted = [review.state.revision, isNear ? map.getBounds().toBBoxString() : radiusPx < 1].join();
  if (wanted === shown) return;
  shown = wanted;
  byId("map").classList.toggle("near", isNear);
  const around = map.getBounds().pad(0.5);
  const shapes = isNear
    ? review.state.marks.filter(({ point }) => around.contains(toLatLng(point))).flatMap(ring)
    : review.state.marks.filter((candidate) => candidate.isCounted).map((candidate) => dot(candidate, radiusPx < 1 ? 2 : 3));
  fill(marks, shapes);
}

function dot({ point, verdict }, radius) {
  const style = { fillColor: VERDICT_COLORS[verdict], fillOpacity: 1, color: "#222", weight: 0.8 };
  return L.circleMarker(toLatLng(point), { ...style, radius: radius + Boolean(verdict), renderer, interactive: false });
}

onChange(draw);
map.on("moveend", draw);

/** Each kind differs in width or dashes too, and lies on a casing of the opposite lightness. */
function ring({ point, verdict, isCounted }) {
  const style = {
    radius: RING_UM,
    color: VERDICT_COLORS[verdict],
    casing: verdict === "rejected" ? "#fff" : "#000",
    weight: verdict && isCounted ? 4.5 : 2,
    dashArray: verdict || isCounted ? null : "3 7",
  };
  return outlined(toLatLng(point), style, L.circle);
}
