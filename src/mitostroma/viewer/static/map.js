// The zoomable slide. Leaflet's latitude and longitude are y and x in µm, and its zoom 0 is full resolution.
import * as L from "./leaflet.js";
import { byId } from "./dom.js";

const FINEST_MPP = 0.0625;
const CANDIDATE_MPP = 0.25; // as at 40x
const SCALE_BAR_PX = 130;
const TILE_PX = 256;
const FIT = { animate: false, padding: [12, 12] };
const FINER = devicePixelRatio > 1.25 ? 1 : 0; // levels, on a dense screen

export const COLORS = JSON.parse(byId("review").dataset.colors);

export const toLatLng = ([x, y]) => L.latLng(y, x);
export const toRings = (rings) => rings.map((ring) => ring.map(toLatLng));
export const toPoint = ({ lat, lng }) => [lng, lat];
export const mppOf = (map) => map.options.slide.mpp / 2 ** map.getZoom();

const toBounds = ([left, top, right, bottom]) => L.latLngBounds([top, left], [bottom, right]);
const zoomFor = (slide, mpp) => Math.log2(slide.mpp / mpp);

export function createMap(slide) {
  const transformation = new L.Transformation(1 / slide.mpp, 0, 1 / slide.mpp, 0);
  const map = L.map("map", {
    slide,
    crs: { ...L.CRS.Simple, transformation },
    minZoom: Math.min(Math.floor(zoomFor(slide, Math.max(...slide.size_um) / TILE_PX)), -1),
    maxZoom: Math.max(Math.round(zoomFor(slide, FINEST_MPP)), 1),
    zoomSnap: 0.25,
    wheelPxPerZoomLevel: 90,
    fadeAnimation: false, // each jump to a candidate would flash white
    keyboard: false, // the arrows belong to the gallery
    inertia: false, // the slide would glide away under the next corner
    boxZoom: false, // Shift and a drag trace an outline
    attributionControl: false,
  });
  map.on("zoom", () => drawScaleBar(map));
  map.on("zoomend", () => byId("map").classList.toggle("between", map.getZoom() % 1 !== 0));
  byId("map").style.setProperty("--tile", `${TILE_PX >> FINER}px`);
  new ResizeObserver(() => map.invalidateSize()).observe(byId("map"));
  showTissue(map);
  return map;
}

/** Tiles of the server, at the screen's own resolution. */
export function tileLayer(map, options) {
  return L.tileLayer("", {
    level: ({ z }) => -z,
    tileSize: TILE_PX >> FINER,
    zoomOffset: FINER,
    maxNativeZoom: -FINER,
    minZoom: -Infinity,
    bounds: toBounds([0, 0, ...map.options.slide.size_um]),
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

export function fill(group, shapes) {
  group.clearLayers();
  for (const shape of shapes) group.addLayer(shape);
}

export function showTissue(map) {
  whenStill(map, () => map.fitBounds(toBounds(map.options.slide.tissue_bounds_um), FIT));
}

export function showCircle(map, { x_um, y_um, radius_um }) {
  const bounds = [x_um - radius_um, y_um - radius_um, x_um + radius_um, y_um + radius_um];
  whenStill(map, () => map.fitBounds(toBounds(bounds), FIT));
}

/** Keep the user's magnification if cells can be told apart at it. */
export function showCandidate(map, point) {
  const usual = Math.min(Math.round(zoomFor(map.options.slide, CANDIDATE_MPP)), 1);
  whenStill(map, () => map.setView(toLatLng(point), map.getZoom() >= usual - 1 ? map.getZoom() : usual, { animate: false }));
}

/** Leaflet would drop a move that is asked for while it zooms. */
function whenStill(map, move) {
  if (map.getPane("mapPane").matches(".leaflet-zoom-anim")) map.once("zoomend", move);
  else move();
}

function drawScaleBar(map) {
  const mostUm = SCALE_BAR_PX * mppOf(map);
  const decade = 10 ** Math.floor(Math.log10(mostUm));
  const um = [5, 2, 1].map((factor) => factor * decade).find((length) => length <= mostUm);
  const [bar, label] = byId("scale").children;
  bar.style.width = `${um / mppOf(map)}px`;
  label.textContent = um >= 1000 ? `${um / 1000} mm` : `${um} µm`;
}
