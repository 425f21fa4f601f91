// The zoomable slide. Leaflet's latitude and longitude are y and x in µm, and its zoom 0 is full resolution.
import * as L from "./leaflet.js";
import { currentCandidate, currentSpot, whenMoved } from "./cursor.js";
import { byId, element } from "./dom.js";
import { loaded, onChange, review } from "./review.js";

await loaded;

const FINEST_MPP = 0.0625;
const CANDIDATE_MPP = 0.25; // as at 40x
const SCALE_BAR_PX = 130;
const TILE_PX = 256;
const LONGEST_LAG_MS = 150;
const FIT = { animate: false, padding: [12, 12] };
const FINER = devicePixelRatio > 1.25 ? 1 : 0; // levels, on a dense screen

export const { colors: COLORS, dashes: DASHES, lesions: LESIONS, crop_um: CROP_UM } = JSON.parse(byId("review").dataset.looks);
export const { slide } = review.state;

export const toLatLng = ([x, y]) => L.latLng(y, x);
export const toRings = (rings) => rings.map((ring) => ring.map(toLatLng));
export const toPoint = ({ lat, lng }) => [lng, lat];
export const shownMpp = () => slide.mpp / 2 ** map.getZoom();
export const squareAround = ([x, y], half) => toBounds([x - half, y - half, x + half, y + half]);

const toBounds = ([left, top, right, bottom]) => L.latLngBounds([top, left], [bottom, right]);
const zoomFor = (mpp) => Math.log2(slide.mpp / mpp);
const fit = (bounds) => whenStill(() => map.fitBounds(bounds, FIT));
export const showTissue = () => fit(toBounds(slide.tissue_bounds_um));

const transformation = new L.Transformation(1 / slide.mpp, 0, 1 / slide.mpp, 0);
export const map = L.map("map", {
  crs: { ...L.CRS.Simple, transformation },
  minZoom: Math.min(Math.floor(zoomFor(Math.max(...slide.size_um) / TILE_PX)), -1),
  maxZoom: Math.max(Math.round(zoomFor(FINEST_MPP)), 1),
  zoomSnap: 0.25,
  wheelPxPerZoomLevel: 90,
  fadeAnimation: false, // each jump to a candidate would flash white
  keyboard: false, // the arrows belong to the gallery
  inertia: false, // the slide would glide away under the next corner
  boxZoom: false, // Shift and a drag trace an outline
  attributionControl: false,
});
map.on("zoom", drawScaleBar);
map.on("zoomend", () => byId("map").classList.toggle("between", map.getZoom() % 1 !== 0));
byId("map").style.setProperty("--tile", `${TILE_PX >> FINER}px`);
new ResizeObserver(() => map.invalidateSize()).observe(byId("map"));
showTissue();
if (currentCandidate()) showCurrent();

// A new analysis may correct the scale, on which the map is built.
const scaleOf = ({ mpp, size_um }) => [mpp, size_um].join();
onChange(() => scaleOf(review.state.slide) === scaleOf(slide) || location.reload());

// The map gives a decision a moment to be saved before it moves, so that none queues behind its tiles.
let lag = null;
const stay = () => (lag = clearTimeout(lag));
const go = () => (stay(), showCurrent());
map.on("movestart", stay);
whenMoved(() => (review.unsaved.length ? (lag ??= setTimeout(go, LONGEST_LAG_MS)) : go()));
onChange(() => lag && !review.unsaved.length && go());

/** Tiles of the server, at the screen's own resolution. */
export function tileLayer(options) {
  return L.tileLayer("", {
    level: ({ z }) => -z,
    tileSize: TILE_PX >> FINER,
    zoomOffset: FINER,
    maxNativeZoom: -FINER,
    minZoom: -Infinity,
    bounds: toBounds([0, 0, ...slide.size_um]),
    updateWhenZooming: false,
    ...options,
  });
}

/** A line on a casing, by default white, which shows on any tissue. Returns the two. */
export function outlined(rings, style, draw = L.polygon) {
  const line = { fill: false, interactive: false, smoothFactor: 0.3, weight: 2, ...style };
  const casing = { ...line, color: style.casing ?? "#fff", opacity: 0.7, weight: line.weight + 2, fill: false, interactive: false, className: "" };
  return [draw(rings, casing), draw(rings, line)];
}

/** Text that keeps its size at every zoom. */
export function label(point, text, className, iconSize = null) {
  const icon = L.divIcon({ className, html: element("b", {}, text), iconSize });
  return L.marker(toLatLng(point), { icon, interactive: false, keyboard: false });
}

export function fill(group, shapes) {
  group.clearLayers();
  for (const shape of shapes) group.addLayer(shape);
}

export function showSpot() {
  const circle = currentSpot()?.circle;
  if (circle) fit(squareAround([circle.x_um, circle.y_um], circle.radius_um));
  else showTissue();
}

/** The current candidate, or else its hot spot. Keep the user's magnification if cells can be told apart at it. */
export function showCurrent() {
  const candidate = currentCandidate();
  if (!candidate) return showSpot();
  const usual = Math.min(Math.round(zoomFor(CANDIDATE_MPP)), 1);
  whenStill(() => map.setView(toLatLng(candidate.point), map.getZoom() >= usual - 1 ? map.getZoom() : usual, { animate: false }));
}

/** Leaflet would drop a move that is asked for while it zooms. */
function whenStill(move) {
  if (map.getPane("mapPane").matches(".leaflet-zoom-anim")) map.once("zoomend", move);
  else move();
}

function drawScaleBar() {
  const mostUm = SCALE_BAR_PX * shownMpp();
  const decade = 10 ** Math.floor(Math.log10(mostUm));
  const um = [5, 2, 1].map((factor) => factor * decade).find((length) => length <= mostUm);
  const [bar, words] = byId("scale").children;
  bar.style.width = `${um / shownMpp()}px`;
  words.textContent = um >= 1000 ? `${um / 1000} mm` : `${um} µm`;
}
