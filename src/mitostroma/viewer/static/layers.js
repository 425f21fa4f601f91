// What lies over the slide, and the switches for it.
import * as L from "./leaflet.js";
import { currentFigure } from "./cursor.js";
import { all, byId, element } from "./dom.js";
import { mppOf, tileLayer, toLatLng } from "./map.js";
import { onChange, review } from "./review.js";
import { address } from "./server.js";

const COLORS = JSON.parse(byId("review").dataset.colors);
const VERDICT_COLORS = { "": COLORS.Mitosis, accepted: COLORS.Confirmed, added: COLORS.Confirmed, rejected: COLORS.Rejected };
const EXCLUDED = "#b02a24";
const RING_UM = 12; // wide enough to leave a figure uncovered
const SMALLEST_RING_PX = 6;
const CROP_UM = Number(byId("review").dataset.cropUm);

export function addLayers(map) {
  const canvas = L.canvas();
  const layers = {
    tissue: tileLayer(map, { opacity: 0.55, zIndex: 2 }),
    density: tileLayer(map, { opacity: 0.7, zIndex: 3 }),
    bed: L.layerGroup(),
    field: L.layerGroup(),
    spots: L.layerGroup(),
    marks: L.layerGroup(),
  };
  const slide = tileLayer(map, { zIndex: 1 });
  const frame = L.layerGroup().addTo(map);
  const marks = new Map();
  const redrawn = {};

  /** Draw a layer again only if what it shows has changed. */
  function when(name, shown, draw) {
    const signature = JSON.stringify(shown);
    if (redrawn[name] !== signature) draw();
    redrawn[name] = signature;
  }

  function setTiles(layer, name, version) {
    when(name, version, () => {
      layer.setUrl(address(`tiles/${name}/{level}/{x}/{y}`, { version }), true);
      // Leaflet's own redraw asks for a fractional level when the zoom is between two.
      if (map.hasLayer(layer)) layer.remove().addTo(map);
    });
  }

  function drawMarks() {
    const radius = RING_UM / mppOf(map);
    byId("map").classList.toggle("near", radius >= SMALLEST_RING_PX);
    const gone = new Set(marks.keys());
    for (const figure of review.state.marks) {
      gone.delete(figure.key);
      if (!marks.has(figure.key)) {
        const options = { renderer: canvas, interactive: false };
        marks.set(figure.key, L.circleMarker(toLatLng(figure.point), options).addTo(layers.marks));
      }
      const mark = marks.get(figure.key);
      const look = `${figure.verdict} ${figure.isCounted} ${radius}`;
      if (mark.options.look !== look) mark.setStyle({ look, ...markStyle(figure, radius) });
    }
    for (const key of gone) {
      layers.marks.removeLayer(marks.get(key));
      marks.delete(key);
    }
  }

  onChange(() => {
    const { state, outlines } = review;
    const figure = currentFigure();
    setTiles(slide, "slide", `${state.analysis}${state.warnings.slide ? "-missing" : ""}`);
    setTiles(layers.tissue, "tissue", state.analysis);
    setTiles(layers.density, "density", state.revision);
    when("outlines", state.outlines, () => {
      fill(layers.bed, bedShapes(outlines, state.drawn));
      fill(layers.field, outlined(toRings(outlines.field), { color: COLORS["Stroma field"] }));
    });
    const circles = state.spots.map((spot) => spot.circle);
    when("spots", [circles, state.chosen], () => fill(layers.spots, spotShapes(circles, state.chosen)));
    when("marks", state.revision, drawMarks);
    when("frame", figure?.key ?? null, () => fill(frame, figure ? frameAround(figure.point) : []));
  });
  map.on("zoomend", drawMarks);

  return function showLayers() {
    slide.addTo(map);
    for (const input of all("#layers input")) {
      const apply = () => (input.checked ? layers[input.name].addTo(map) : layers[input.name].remove());
      input.addEventListener("change", apply);
      apply();
    }
  };
}

function markStyle({ verdict, isCounted }, radius) {
  const color = VERDICT_COLORS[verdict];
  const isNearMiss = !verdict && !isCounted;
  if (radius >= SMALLEST_RING_PX) {
    return { radius, color, stroke: true, fill: false, weight: 2, dashArray: isNearMiss ? "3 5" : null };
  }
  // From afar, only what counts is shown.
  const dot = { fillColor: color, fillOpacity: 1, color: "#222", weight: 0.8, dashArray: null };
  return { ...dot, radius: radius < 1 ? 2 : 3, stroke: isCounted, fill: isCounted };
}

function fill(group, shapes) {
  group.clearLayers();
  for (const shape of shapes) group.addLayer(shape);
}

const toRings = (rings) => rings.map((ring) => ring.map(toLatLng));

/** A line on a white casing, which shows on any tissue. */
function outlined(rings, style, draw = L.polygon) {
  const common = { fill: false, interactive: false, smoothFactor: 0.3, weight: 2, ...style };
  const casing = { ...common, color: "#fff", opacity: 0.7, weight: common.weight + 2, fill: false };
  return [draw(rings, casing), draw(rings, common)];
}

function bedShapes({ bed, analyzed }, drawn) {
  const styles = {
    bed: { color: COLORS["Tumor bed"], weight: 1.5, dashArray: "6 6" },
    exclude: { color: EXCLUDED, fill: true, fillOpacity: 0.18 },
  };
  return [
    ...outlined(toRings(analyzed), { color: "#6b7580", weight: 1.5, dashArray: "2 5" }),
    ...outlined(toRings(bed), { color: COLORS["Tumor bed"] }),
    ...drawn.flatMap(({ kind, ring_um }) => outlined(toRings([ring_um]), styles[kind])),
  ];
}

function spotShapes(circles, chosen) {
  return circles.flatMap((circle, index) => {
    if (!circle) return [];
    const { x_um, y_um, radius_um } = circle;
    const style = index === chosen ? { weight: 3 } : { weight: 2, dashArray: "7 7" };
    const icon = L.divIcon({ className: "spot-number", html: element("b", {}, `${index + 1}`), iconSize: [22, 22] });
    const number = L.marker(toLatLng([x_um, y_um - radius_um]), { icon, interactive: false, keyboard: false });
    const ring = outlined(toLatLng([x_um, y_um]), { color: COLORS["Hot spot"], radius: radius_um, ...style }, L.circle);
    return circles[1] ? [...ring, number] : ring;
  });
}

/** The part of the slide that the large picture shows. */
function frameAround([x, y]) {
  const half = CROP_UM / 2;
  const corners = [toLatLng([x - half, y - half]), toLatLng([x + half, y + half])];
  return outlined(corners, { color: "#1f5fae" }, L.rectangle);
}
