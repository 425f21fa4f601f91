// What lies over the slide, and the switches for it.
import * as L from "./leaflet.js";
import { currentCandidate } from "./cursor.js";
import { all, byId, element } from "./dom.js";
import { COLORS, fill, outlined, tileLayer, toLatLng, toRings } from "./map.js";
import { addMarks } from "./marks.js";
import { pictureVersion } from "./pictures.js";
import { addRegions } from "./regions.js";
import { review, watch } from "./review.js";
import { address } from "./server.js";

const DASHES = JSON.parse(byId("review").dataset.dashes);
const CROP_UM = Number(byId("review").dataset.cropUm);

export function addLayers(map) {
  const layers = {
    tissue: tileLayer(map, { opacity: 0.55, zIndex: 2 }),
    density: tileLayer(map, { zIndex: 3 }),
    cells: tileLayer(map, { zIndex: 4 }),
    regions: L.layerGroup(),
    bed: L.layerGroup(),
    field: L.layerGroup(),
    spots: L.layerGroup(),
    marks: L.layerGroup(),
  };
  const slide = tileLayer(map, { zIndex: 1 });
  const frame = L.layerGroup().addTo(map);
  const bed = L.layerGroup().addTo(layers.bed);

  for (const [name, layer] of Object.entries({ slide, tissue: layers.tissue, density: layers.density, cells: layers.cells })) {
    const version = () => pictureVersion() + (name === "density" ? review.state.revision : "");
    watch(version, () => {
      layer.setUrl(address(`tiles/${name}/{level}/{x}/{y}`, { version: version() }), true);
      // Leaflet's own redraw asks for a fractional level when the zoom is between two.
      if (map.hasLayer(layer)) layer.remove().addTo(map);
    });
  }
  watch(() => review.state.outlines, () => {
    const { outlines, state } = review;
    const analyzed = outlined(toRings(outlines.analyzed), { color: "#6b7580", weight: 1.5, dashArray: "2 5" });
    fill(bed, [...analyzed, ...outlined(toRings(outlines.bed), styleOf("Tumor bed"))]);
    fill(layers.field, outlined(toRings(outlines.field), styleOf("Stroma field")));
    for (const cellsSwitch of all("#cells-switch")) cellsSwitch.hidden = !state.has_cells;
  });
  watch(() => [review.state.spots.map((spot) => spot.circle), review.state.chosen], () => fill(layers.spots, spotShapes(review.state)));
  watch(() => currentCandidate()?.key, () => fill(frame, currentCandidate() ? frameAround(currentCandidate().point) : []));
  addRegions(map, layers);
  addMarks(map, layers.marks);

  return function showLayers() {
    slide.addTo(map);
    for (const input of all("#layers input")) {
      const apply = () => (input.checked ? layers[input.name].addTo(map) : layers[input.name].remove());
      input.addEventListener("change", apply);
      apply();
    }
  };
}

const styleOf = (name) => ({ color: COLORS[name], dashArray: DASHES[name] });

function spotShapes({ spots, chosen }) {
  return spots.flatMap(({ circle, number }, index) => {
    if (!circle) return [];
    const { x_um, y_um, radius_um } = circle;
    const style = { ...styleOf("Hot spot"), weight: index === chosen ? 5 : 3 };
    const icon = L.divIcon({ className: "spot-number", html: element("b", {}, `${number}`), iconSize: [22, 22] });
    const label = L.marker(toLatLng([x_um, y_um - radius_um]), { icon, interactive: false, keyboard: false });
    const ring = outlined(toLatLng([x_um, y_um]), { radius: radius_um, ...style }, L.circle);
    return [...ring, label];
  });
}

/** The part of the slide that the large picture shows. */
function frameAround([x, y]) {
  const half = CROP_UM / 2;
  const corners = [toLatLng([x - half, y - half]), toLatLng([x + half, y + half])];
  return outlined(corners, { color: "#1f5fae" }, L.rectangle);
}
