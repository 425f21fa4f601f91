// What lies over the slide, and the switches for it.
import * as L from "./leaflet.js";
import { currentCandidate } from "./cursor.js";
import { all } from "./dom.js";
import { pictureVersion } from "./gallery.js";
import { COLORS, CROP_UM, DASHES, fill, label, map, outlined, squareAround, tileLayer, toLatLng, toRings } from "./map.js";
import { marks } from "./marks.js";
import { drawings, regions } from "./regions.js";
import { changed, review, watch } from "./review.js";
import { address } from "./server.js";

const tiled = {
  slide: tileLayer({ zIndex: 1 }),
  tissue: tileLayer({ opacity: 0.55, zIndex: 2 }),
  density: tileLayer({ zIndex: 3 }),
  cells: tileLayer({ zIndex: 4 }),
};
const [bed, field, spots] = [L.layerGroup(), L.layerGroup(), L.layerGroup()];
const layers = { ...tiled, regions, bed: L.layerGroup([bed, drawings]), field, spots, marks };
const frame = L.layerGroup().addTo(map);
const styleOf = (name) => ({ color: COLORS[name], dashArray: DASHES[name] });
// The part of the slide that the large picture shows.
const frameAround = (point) => outlined(squareAround(point, CROP_UM / 2), { color: "#1f5fae" }, L.rectangle);

for (const [name, layer] of Object.entries(tiled)) {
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
  fill(field, outlined(toRings(outlines.field), styleOf("Stroma field")));
  for (const cellsSwitch of all("#cells-switch")) cellsSwitch.hidden = !state.has_cells;
});
watch(() => [review.state.spots.map((spot) => spot.circle), review.state.chosen], () => fill(spots, spotShapes(review.state)));
watch(() => currentCandidate()?.key, () => fill(frame, currentCandidate() ? frameAround(currentCandidate().point) : []));

changed(); // which gives the tiles their addresses
tiled.slide.addTo(map);
for (const input of all("#layers input")) {
  const apply = () => (input.checked ? layers[input.name].addTo(map) : layers[input.name].remove());
  input.addEventListener("change", apply);
  apply();
}

function spotShapes({ spots, chosen }) {
  return spots.flatMap(({ circle, number }, index) => {
    if (!circle) return [];
    const { x_um, y_um, radius_um } = circle;
    const style = { ...styleOf("Hot spot"), weight: index === chosen ? 5 : 3 };
    const ring = outlined(toLatLng([x_um, y_um]), { radius: radius_um, ...style }, L.circle);
    return [...ring, label([x_um, y_um - radius_um], `${number}`, "spot-number", [22, 22])];
  });
}
