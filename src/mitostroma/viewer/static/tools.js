// What a click on the slide does.
import { candidateNear, select } from "./cursor.js";
import { all, byId, notify, press, say } from "./dom.js";
import { act } from "./history.js";
import { mppOf, toPoint } from "./map.js";
import { hideNearMisses } from "./near-misses.js";
import { DRAWINGS, regionUnder } from "./regions.js";
import { review } from "./review.js";
import { addSketch } from "./sketch.js";

const HINTS = {
  none: "Drag to move the slide, and turn the wheel to zoom.",
  add: "Click on the mitosis.",
  addFromAfar: "Click to zoom in, then click on the mitosis.",
  pin: "Click where the hot spot's centre should be.",
  draw: "Click its corners, or hold Shift and trace it. Z takes a corner back.",
};
const REACH_PX = 8;
const ONE_CELL_UM = 15;
const DOUBLE_CLICK_MS = 400;
const COARSEST_FOR_ADDING_MPP = 1.1; // from further out, a click could not say which cell it means

export function addTools(map) {
  let tool = null;
  let regionClick = null; // waits to see whether it was half of a double click, which zooms
  const isDrawing = () => tool in DRAWINGS;
  const sketch = addSketch(map, isDrawing);
  const isTooFar = () => tool === "add" && mppOf(map) > Math.max(COARSEST_FOR_ADDING_MPP, map.options.slide.mpp);

  /** The candidate or else the region that a click without a tool would mean. */
  function targetOf(event) {
    const candidate = candidateNear(toPoint(event.latlng), Math.max(ONE_CELL_UM, REACH_PX * mppOf(map)));
    const region = regionUnder(map, event);
    return candidate && (!region || byId("map").matches(".near")) ? { candidate } : { region };
  }

  function choose(wanted, corners) {
    tool = wanted;
    sketch.reset(corners);
    map.doubleClickZoom[tool ? "disable" : "enable"]();
    map.getContainer().classList.toggle("aiming", tool !== null);
    for (const button of all("[data-tool]")) press(button, button.dataset.tool === tool);
    if (tool) hideNearMisses();
    showHint();
  }

  function showHint(region) {
    const text = isDrawing() ? `${DRAWINGS[tool]}: ${HINTS.draw}` : HINTS[isTooFar() ? "addFromAfar" : tool];
    say("hint-text", text ?? region?.hint ?? HINTS.none);
    byId("finish").hidden = !isDrawing();
    byId("cancel").hidden = !tool;
  }

  async function finishShape() {
    if (!sketch.enclosesArea()) return notify("That outline encloses nothing yet. Add a corner.");
    const [kind, ring_um] = [tool, sketch.ring()];
    choose(null);
    const answer = await act({ kind, ring_um }, `drawing “${DRAWINGS[kind]}”`);
    if (answer !== "logged" && !tool) choose(kind, ring_um);
  }

  async function add(point) {
    const answer = await act({ kind: "add", point_um: point }, "adding a mitosis");
    if (answer === "repeat") notify("That cell is counted already.");
    if (answer === "logged" || answer === "repeat") select(candidateNear(point, ONE_CELL_UM), { movesMap: false });
  }

  map.on("zoomend mouseout", () => showHint());
  map.on("mousemove", (event) => tool || showHint(regionUnder(map, event) && targetOf(event).region));
  map.on("click", (event) => {
    const [point, { detail, shiftKey }] = [toPoint(event.latlng), event.originalEvent];
    clearTimeout(regionClick);
    if (isDrawing()) {
      if (!shiftKey && sketch.place(point)) finishShape();
    } else if (detail > 1) {
      return; // the second half of a double click
    } else if (tool === null) {
      const { candidate, region } = targetOf(event);
      if (candidate) select(candidate, { movesMap: false });
      if (candidate) hideNearMisses();
      if (region) regionClick = setTimeout(region.run, DOUBLE_CLICK_MS);
    } else if (isTooFar()) {
      map.setView(event.latlng, 0);
    } else if (tool === "add") {
      add(point).then(hideNearMisses);
    } else {
      choose(null);
      act({ kind: "pin", point_um: point }, "pinning the hot spot");
    }
  });

  for (const button of all("[data-tool]")) {
    button.addEventListener("click", () => {
      if (review.hasOpenOutline) notify("Save the open outline with Enter, or drop it with Esc.");
      else choose(button.dataset.tool === tool ? null : button.dataset.tool);
    });
  }
  byId("finish").addEventListener("click", finishShape);
  byId("cancel").addEventListener("click", () => choose(null));
  choose(null);
  return { finishShape, isDrawing, takeBack: sketch.takeBack };
}
