// The slide page: its parts put together, the keys, and the messages along the top.
import { addAdvice } from "./advice.js";
import { currentFigure, currentSpot, decide, selectSpot, settle, step, undo, whenMoved } from "./cursor.js";
import { all, byId, element, say } from "./dom.js";
import { addFindings } from "./findings.js";
import { addGallery } from "./gallery.js";
import { addLayers } from "./layers.js";
import { createMap, showCircle, showFigure, showTissue } from "./map.js";
import { changed, follow, onChange, review } from "./review.js";
import { addSigning, startSigning } from "./signing.js";
import { addTools } from "./tools.js";

let slide = null;

onChange(drawMessages);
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
addEventListener("beforeunload", (event) => review.unsaved.length && event.preventDefault());
follow();

function build() {
  const map = createMap(review.state.slide);
  const showSpot = () => (currentSpot()?.circle ? showCircle(map, currentSpot().circle) : showTissue(map));

  function openSpot(index, startsReview = false) {
    selectSpot(index);
    if (startsReview && currentFigure()) showFigure(map, currentFigure().point);
    else showSpot();
  }

  onChange(settle);
  const showLayers = addLayers(map);
  const tools = addTools(map);
  addGallery(openSpot);
  addAdvice({ openSpot, startSigning });
  addFindings();
  addSigning();
  onChange(() => {
    const { spots, threshold, warnings } = review.state;
    for (const button of all("#show-spot, [data-tool=pin]")) button.disabled = !spots[0]?.circle;
    for (const button of all("[data-tool=add]")) button.disabled = threshold === null || "slide" in warnings;
  });
  followFigures(map);
  byId("show-tissue").addEventListener("click", () => showTissue(map));
  byId("show-spot").addEventListener("click", showSpot);
  byId("crop").addEventListener("click", () => currentFigure() && showFigure(map, currentFigure().point));
  byId("undo").addEventListener("click", undo);
  addKeys(map, tools);
  changed();
  showLayers();
}

/** The map goes to the current figure once all is saved, so that no decision queues behind its tiles. */
function followFigures(map) {
  let wanted = null;
  function go() {
    if (!wanted || review.unsaved.length) return;
    showFigure(map, wanted.point);
    wanted = null;
  }
  whenMoved((figure) => {
    wanted = figure;
    go();
  });
  onChange(go);
  map.on("movestart", () => (wanted = null));
}

function addKeys(map, tools) {
  const click = (selector) => () => document.querySelector(selector)?.click();
  const repeating = {
    arrowleft: () => step(-1),
    arrowright: () => step(1),
    "+": () => map.zoomIn(),
    "=": () => map.zoomIn(),
    "-": () => map.zoomOut(),
  };
  // A key that is held down must not decide a row of figures unseen.
  const single = {
    a: () => decide("accept"),
    r: () => decide("reject"),
    c: () => decide("clear"),
    z: undo,
    m: click("[data-tool=add]"),
    e: click("[data-tool=exclude]"),
    b: click("[data-tool=bed]"),
    p: click("[data-tool=pin]"),
    f: click("#crop"),
    o: click("#show-tissue"),
    h: click("#show-spot"),
    t: click("[name=tissue]"),
    d: click("[name=density]"),
    escape: tools.cancel,
    enter: () => (tools.isDrawing() ? tools.finishShape() : click("#advice:not([hidden]) .primary")()),
  };
  addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    if (event.target === byId("name")) return key === "escape" && event.target.blur();
    if (event.altKey || ((event.ctrlKey || event.metaKey) && (key !== "z" || event.shiftKey))) return;
    if (key === "enter" && event.repeat) return event.preventDefault();
    if (key === "enter" && !tools.isDrawing() && event.target.closest("button, a, summary")) return;
    const run = repeating[key] ?? (!event.repeat && single[key]);
    if (!run) return;
    event.preventDefault();
    run();
  });
  // After a click, Enter goes on with the review instead of pressing that button again.
  addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
}

function drawMessages() {
  const { refusal, outage, unsaved, done, state } = review;
  const { slide: missing, ...others } = state?.warnings ?? {};
  const banners = [
    ["error", refusal ?? outage],
    ["", missing && `The slide cannot be shown: ${missing} Until then you see the stored overview and figures.`],
    ...Object.values(others).map((warning) => ["", warning]),
  ].filter(([, text]) => text);
  if (byId("banners").textContent !== banners.map(([, text]) => text).join("")) {
    byId("banners").replaceChildren(...banners.map(([kind, text]) => element("p", { className: `banner ${kind}` }, text)));
  }
  say("saving", unsaved.length ? "Saving…" : refusal || outage ? "" : done.length ? "✓ Saved" : "");
  byId("undo").disabled = !done.length;
}
