// The candidates on the slide: dots from afar, and from near a ring around each one in view.
import * as L from "./leaflet.js";
import { byId } from "./dom.js";
import { COLORS, fill, map, outlined, shownMpp, toLatLng } from "./map.js";
import { review, watch } from "./review.js";

const VERDICT_COLORS = { "": COLORS.Mitosis, accepted: COLORS.Confirmed, added: COLORS.Confirmed, rejected: COLORS.Rejected };
const RING_UM = 12; // wide enough to leave a candidate uncovered
const SMALLEST_RING_PX = 6;

export const marks = L.layerGroup();
const renderer = L.canvas(); // there can be thousands of dots
const ringPx = () => RING_UM / shownMpp();
const isNear = () => ringPx() >= SMALLEST_RING_PX;

const drawIfChanged = watch(() => [review.state.revision, isNear() ? map.getBounds().toBBoxString() : ringPx() < 1], () => {
  byId("map").classList.toggle("near", isNear());
  const around = map.getBounds().pad(0.5);
  if (isNear()) fill(marks, review.state.marks.filter(({ point }) => around.contains(toLatLng(point))).flatMap(ring));
  else fill(marks, review.state.marks.filter((candidate) => candidate.isCounted).map(dot));
});
map.on("moveend", drawIfChanged);

function dot({ point, verdict }) {
  const radius = (ringPx() < 1 ? 2 : 3) + Boolean(verdict);
  const style = { fillColor: VERDICT_COLORS[verdict], fillOpacity: 1, color: "#222", weight: 0.8 };
  return L.circleMarker(toLatLng(point), { ...style, radius, renderer, interactive: false });
}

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
