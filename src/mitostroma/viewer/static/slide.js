// The slide page. Each module sets up its own part of it when it is imported, and this one the buttons that lead elsewhere.
import "./messages.js";
import "./layers.js";
import "./keys.js";
import { candidateAt, select } from "./cursor.js";
import { byId, onClick } from "./dom.js";
import { hideNearMisses } from "./gallery.js";
import { redo, undo } from "./history.js";
import { showCurrent, showSpot, showTissue } from "./map.js";
import { changed, review, watch } from "./review.js";
import { address, identity } from "./server.js";
import { isDrawing, sketch } from "./tools.js";

for (const [id, show] of Object.entries({ "show-tissue": showTissue, "show-spot": showSpot, crop: showCurrent })) {
  onClick(`#${id}`, () => (hideNearMisses(), show()));
}

const showCandidateOf = (step) => step?.key && select(candidateAt(step.key));
// While an outline is being drawn, these two never reach what is saved.
onClick("#undo", () => (isDrawing() ? sketch.takeBack() : showCandidateOf(undo())));
onClick("#redo", () => isDrawing() || showCandidateOf(redo()));

// The next slide is in the order, and among the slides, that the first page last showed.
watch(() => review.state.stage, () => {
  const order = JSON.parse(sessionStorage.getItem(`waiting ${identity}`)) ?? [];
  const at = order.findIndex(([path]) => path === location.pathname);
  if (at >= 0) order[at][1] = review.state.stage !== "reviewed";
  sessionStorage.setItem(`waiting ${identity}`, JSON.stringify(order));
  const [next] = [...order.slice(at + 1), ...order.slice(0, Math.max(at, 0))].find(([, isWaiting]) => isWaiting) ?? ["/"];
  byId("next-slide").href = address(next);
});
changed();
