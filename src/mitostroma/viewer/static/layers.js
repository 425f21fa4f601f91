// What lies over the slide, and the switches for it.
import * as L from "./leaflet.js";
import { currentFigure } from "./cursor.js";
import { all, byId, element } from "./dom.js";
import { COLORS, outlined, tileLayer, toLatLng, toRings } from "./map.js";
import { addMarks } from "./marks.js";
import { pictureVersion } from "./pictures.js";
import { addRegions } from "./regions.js";
import { onChange, review } from "./review.js";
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

  onChange(() => {
    const { state, outlines } = review;
    const figure = currentFigure();
    setTiles(slide, "slide", pictureVersion());
    setTiles(layers.tissue, "tissue", pictureVersion());
    setTiles(layers.density, "density", state.revision);
    setTiles(layers.cells, "cells", pictureVersion());
    for (const cellsSwitch of all("#cells-switch")) cellsSwitch.hidden = !state.has_cells;
    when("outlines", state.outlines, () => {
      const analyzed = outlined(toRings(outlines.analyzed), { color: "#6b7580", weight: 1.5, dashArray: "2 5" });
      fill(bed, [...analyzed, ...outlined(toRings(outlines.bed), styleOf("Tumor bed"))]);
      fill(layers.field, outlined(toRings(outlines.field), styleOf("Stroma field")));
    });
    const circles = state.spots.map((spot) => spot.circle);
    when("spots", [circles, state.chosen], () => fill(layers.spots, spotShapes(circles, state.chosen)));
    when("frame", figure?.key ?? null, () => fill(frame, figure ? frameAround(figure.point) : []));
  });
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

function fill(group, shapes) {
  group.clearLayers();
  for (const shape of shapes) group.addLayer(shape);
}

const styleOf = (name) => ({ color: COLORS[name], dashArray: DASHES[name] });

function spotShapes(circles, chosen) {
  return circles.flatMap((circle, index) => {
    if (!circle) return [];
    const { x_um, y_um, radius_um } = circle;
    const style = { ...styleOf("Hot spot"), weight: index === chosen ? 5 : 3 };
    const icon = L.divIcon({ className: "spot-number", html: element("b", {}, `${index + 1}`), iconSize: [22, 22] });
    const number = L.marker(toLatLng([x_um, y_um - radius_um]), { icon, interactive: false, keyboard: false });
    const ring = outlined(toLatLng([x_um, y_um]), { radius: radius_um, ...style }, L.circle);
    return circles[1] ? [...ring, number] : ring;
  });
}

/** The part of the slide that the large picture shows. */
function frameAround([x, y]) {
  const half = CROP_UM / 2;
  const corners = [toLatLng([x - half, y - half]), toLatLng([x + half, y + half])];
  return outlined(corners, { color: "#1f5fae" }, L.rectangle);
}
