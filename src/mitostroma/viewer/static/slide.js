// The slide page: its parts put together.
import { addAdvice } from "./advice.js";
import { currentCandidate, currentSpot, candidateAt, select, settle, whenMoved } from "./cursor.js";
import { all, byId } from "./dom.js";
import { addFindings, enterPoints } from "./findings.js";
import { addGallery } from "./gallery.js";
import { redo, undo } from "./history.js";
import { addKeys } from "./keys.js";
import { addLayers } from "./layers.js";
import { createMap, showCircle, showCandidate, showTissue } from "./map.js";
import { addMessages } from "./messages.js";
import { addNearMisses, hideNearMisses } from "./near-misses.js";
import { changed, follow, isSigned, onChange, review, watch } from "./review.js";
import { address, identity } from "./server.js";
import { addSigning, startSigning } from "./signing.js";
import { addTools } from "./tools.js";

const LONGEST_LAG_MS = 150;

let slide = null;

addMessages();
onChange(() => {
  if (!review.state) return;
  const shape = JSON.stringify([review.state.slide.mpp, review.state.slide.size_um]);
  if (slide === null) {
    slide = shape;
    build();
  } else if (slide !== shape) {
    location.reload(); // a new analysis has corrected the scale, on which the map is built
  }
});
addEventListener("beforeunload", (event) => (review.unsaved.length || review.hasOpenOutline) && event.preventDefault());
follow();

function build() {
  const map = createMap(review.state.slide);
  const showSpot = () => (currentSpot()?.circle ? showCircle(map, currentSpot().circle) : showTissue(map));
  const showCurrent = () => (currentCandidate() ? showCandidate(map, currentCandidate().point) : showSpot());

  followCursor(map, showCurrent);
  settle();
  onChange(settle);
  const showLayers = addLayers(map);
  addNearMisses();
  addGallery();
  addFindings();
  addSigning();
  watch(() => review.state.stage, offerNextSlide);
  const tools = addTools(map);
  const goOn = addAdvice(() => {
    select(null);
    if (!isSigned("bed")) showTissue(map); // which she is about to sign
    startSigning();
  });
  onChange(() => {
    const { spots, has_candidates, warnings } = review.state;
    for (const button of all("#show-spot, [data-tool=pin]")) button.disabled = !spots[0]?.circle;
    for (const button of all("[data-tool=add]")) button.disabled = !has_candidates || "slide" in warnings;
  });
  for (const [id, show] of Object.entries({ "show-tissue": () => showTissue(map), "show-spot": showSpot, crop: showCurrent })) {
    byId(id).addEventListener("click", () => (hideNearMisses(), show()));
  }
  // While an outline is being drawn, these two never reach what is saved.
  byId("undo").addEventListener("click", () => (tools.isDrawing() ? tools.takeBack() : showCandidateOf(undo())));
  byId("redo").addEventListener("click", () => tools.isDrawing() || showCandidateOf(redo()));
  addKeys(map, { enterPoints, isDrawing: tools.isDrawing, enter: () => (tools.isDrawing() ? tools.finishShape() : goOn()) });
  changed();
  showLayers();
}

function showCandidateOf(step) {
  if (step?.key) select(candidateAt(step.key));
}

/** The map gives a decision a moment to be saved before it moves, so that none queues behind its tiles. */
function followCursor(map, showCurrent) {
  let lag = null;
  const stay = () => (lag = clearTimeout(lag));
  const go = () => (stay(), showCurrent());
  map.on("movestart", stay);
  whenMoved(() => (review.unsaved.length ? (lag ??= setTimeout(go, LONGEST_LAG_MS)) : go()));
  onChange(() => lag && !review.unsaved.length && go());
}

/** In the order, and among the slides, that the first page last showed. */
function offerNextSlide() {
  const order = JSON.parse(sessionStorage.getItem(`waiting ${identity}`)) ?? [];
  const at = order.findIndex(([path]) => path === location.pathname);
  if (at >= 0) order[at][1] = review.state.stage !== "reviewed";
  sessionStorage.setItem(`waiting ${identity}`, JSON.stringify(order));
  const [next] = [...order.slice(at + 1), ...order.slice(0, Math.max(at, 0))].find(([, isWaiting]) => isWaiting) ?? ["/"];
  byId("next-slide").href = address(next);
}
