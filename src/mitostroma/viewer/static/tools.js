// What a click on the slide does.
import { candidateNear, select } from "./cursor.js";
import { all, byId, notify, onClick, press, say } from "./dom.js";
import { hideNearMisses } from "./gallery.js";
import { act } from "./history.js";
import { map, shownMpp, slide, toPoint } from "./map.js";
import { DRAWINGS, regionUnder } from "./regions.js";
import { onChange, review } from "./review.js";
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

let tool = null;
let regionClick = null; // waits to see whether it was half of a double click, which zooms
export const isDrawing = () => tool in DRAWINGS;
export const sketch = addSketch(isDrawing);
const isTooFar = () => tool === "add" && shownMpp() > Math.max(COARSEST_FOR_ADDING_MPP, slide.mpp);

/** The candidate or else the region that a click without a tool would mean. */
function targetOf(event) {
  const candidate = candidateNear(toPoint(event.latlng), Math.max(ONE_CELL_UM, REACH_PX * shownMpp()));
  const region = regionUnder(event);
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

export async function finishShape() {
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
map.on("mousemove", (event) => tool || showHint(regionUnder(event) && targetOf(event).region));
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

onClick("[data-tool]", (button) => {
  if (review.hasOpenOutline) notify("Save the open outline with Enter, or drop it with Esc.");
  else choose(button.dataset.tool === tool ? null : button.dataset.tool);
});
onClick("#finish", finishShape);
onClick("#cancel", () => choose(null));
onChange(() => {
  const { spots, has_candidates, warnings } = review.state;
  for (const button of all("#show-spot, [data-tool=pin]")) button.disabled = !spots[0]?.circle;
  for (const button of all("[data-tool=add]")) button.disabled = !has_candidates || "slide" in warnings;
});
choose(null);
