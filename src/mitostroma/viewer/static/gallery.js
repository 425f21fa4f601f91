// The hot spots on offer, the current figure, and the gallery.
import { currentFigure, currentPlace, currentSpot, decide, selectSpot, undecidedIn, VERDICT_NAMES } from "./cursor.js";
import { byId, counted, element, notify, press, say } from "./dom.js";
import { act } from "./history.js";
import { drawTiles, pictureOf } from "./pictures.js";
import { onChange, review, verdictOn } from "./review.js";

const crop = byId("crop");
const image = crop.querySelector("img");
let shownKey = null;

export function spotName(spot) {
  const { spots } = review.state;
  if (!spot.circle) return "Whole bed";
  if (spot.is_pinned) return "Pinned hot spot";
  return spots[1] ? `Hot spot ${spots.indexOf(spot) + 1}` : "Hot spot";
}

export function addGallery() {
  for (const kind of ["accept", "reject", "clear"]) byId(kind).addEventListener("click", () => decideIfShown(kind));
  byId("unpin").addEventListener("click", () => act({ kind: "pin", point_um: null }, "unpinning the hot spot"));
  for (const event of ["load", "error"]) image.addEventListener(event, () => (crop.dataset.picture = event));
  onChange(() => {
    const [spot, figure] = [currentSpot(), currentFigure()];
    drawSpots(spot);
    drawProgress(spot);
    drawFigure(figure);
    drawTiles(byId("proposed"), spot?.figures ?? [], figure);
    byId("keys").hidden = !spot;
    if (shownKey !== figure?.key) document.querySelector(".tile[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
    shownKey = figure?.key;
  });
}

function decideIfShown(kind) {
  if (!currentFigure()) return;
  const { picture } = crop.dataset;
  if (picture === "error" || (picture !== "load" && review.outage)) notify("This figure cannot be decided without its picture.");
  else decide(kind);
}

function drawSpots(current) {
  const { spots, automatic } = review.state;
  const tabs = byId("spots");
  // The buttons stay, so that a reply between pressing and releasing one does not swallow the click.
  while (tabs.children.length > spots.length) tabs.lastChild.remove();
  while (tabs.children.length < spots.length) {
    const index = tabs.children.length;
    tabs.append(element("button", { onclick: () => selectSpot(index) }, element("span", {}), element("small", {})));
  }
  spots.forEach((spot, index) => {
    const [name, count] = tabs.children[index].children;
    name.textContent = spot.is_pinned ? "Pinned" : spots[3] ? `Spot ${index + 1}` : spotName(spot);
    count.textContent = !spot.undecided ? `✓ ${spot.count}` : automatic ? `${spot.count} provisional` : "undecided";
    press(tabs.children[index], spot === current);
  });
}

function drawProgress(spot) {
  const total = spot?.figures.length ?? 0;
  const done = total - undecidedIn(spot?.figures ?? []).length;
  say("progress-text", total ? `${done} of ${counted(total, "figure")} decided` : "");
  Object.assign(byId("progress"), { max: total || 1, value: done, hidden: !total });
  byId("unpin").hidden = !review.state.pin_um;
}

function drawFigure(figure) {
  byId("figure").hidden = !figure;
  if (!figure) return;
  if (image.getAttribute("src") !== pictureOf(figure)) {
    image.src = pictureOf(figure);
    // The earlier figure must not stand under this one's caption while the picture loads.
    crop.dataset.picture = image.complete && image.naturalWidth ? "load" : "waiting";
  }
  crop.dataset.why = review.state.warnings.slide ? "This figure was not stored, and the slide is missing." : "The viewer has not sent this picture.";
  const [verdict, place] = [verdictOn(figure), currentPlace()];
  Object.assign(byId("verdict"), { className: `chip ${verdict}`, textContent: VERDICT_NAMES[verdict], hidden: !verdict });
  byId("clear").disabled = !verdict;
  const isLeftOut = figure.verdict && figure.verdict !== "rejected" && !figure.isCounted;
  const position = place ? `${place.name} ${place.number} of ${place.group.length}` : "Outside the hot spot";
  say("position", isLeftOut ? "Outside the bed: not counted" : position);
  say("confidence", figure.confidence === null ? "" : `Detector ${figure.confidence.toFixed(2)}`);
}
