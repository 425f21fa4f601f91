// The hot spots on offer, the current candidate, and the gallery.
import { currentCandidate, currentPlace, currentSpot, decide, selectSpot, undecidedIn, VERDICT_NAMES } from "./cursor.js";
import { byId, counted, element, notify, press, say } from "./dom.js";
import { act } from "./history.js";
import { drawTiles, pictureOf } from "./pictures.js";
import { onChange, review, verdictOn, watch } from "./review.js";

const crop = byId("crop");
const image = crop.querySelector("img");

export const spotName = ({ circle, number }) => (circle ? `Hot spot ${number}` : "Whole bed");

export function addGallery() {
  for (const kind of ["accept", "reject", "clear"]) byId(kind).addEventListener("click", () => decideIfShown(kind));
  byId("unpin").addEventListener("click", () => act({ kind: "pin", point_um: null }, "unpinning the hot spot"));
  for (const event of ["load", "error"]) image.addEventListener(event, () => (crop.dataset.picture = event));
  onChange(() => {
    const [spot, candidate] = [currentSpot(), currentCandidate()];
    drawSpots(spot);
    drawProgress(spot);
    drawCandidate(candidate);
    drawTiles(byId("proposed"), spot?.candidates ?? [], candidate);
    byId("keys").hidden = !spot;
  });
  watch(() => currentCandidate()?.key, () => document.querySelector(".tile[aria-pressed=true]")?.scrollIntoView({ block: "nearest" }));
}

function decideIfShown(kind) {
  if (!currentCandidate()) return;
  if (crop.dataset.picture === "load") decide(kind);
  else notify("Not decided: a verdict needs the candidate’s picture, which is not there yet.");
}

function drawSpots(current) {
  const { spots } = review.state;
  const tabs = byId("spots");
  // The buttons stay, so that a reply between pressing and releasing one does not swallow the click.
  while (tabs.children.length > spots.length) tabs.lastChild.remove();
  while (tabs.children.length < spots.length) {
    const index = tabs.children.length;
    tabs.append(element("button", { onclick: () => selectSpot(index) }, element("span", {}), element("small", {})));
  }
  spots.forEach((spot, index) => {
    const [name, count] = tabs.children[index].children;
    name.textContent = spotName(spot);
    count.textContent = `${spot.is_pinned ? "pinned, " : ""}${spot.undecided ? `${spot.undecided} to decide` : `✓ ${spot.count}`}`;
    press(tabs.children[index], spot === current);
  });
}

function drawProgress(spot) {
  const total = spot?.candidates.length ?? 0;
  const done = total - undecidedIn(spot?.candidates ?? []).length;
  say("progress-text", total ? `${done} of ${counted(total, "candidate")} decided` : "");
  byId("unpin").hidden = !review.state.pin_um;
}

function drawCandidate(candidate) {
  byId("candidate").hidden = !candidate;
  if (!candidate) return;
  if (image.getAttribute("src") !== pictureOf(candidate)) {
    image.src = pictureOf(candidate);
    // The earlier candidate must not stand under this one's caption while the picture loads.
    crop.dataset.picture = image.complete && image.naturalWidth ? "load" : "waiting";
  }
  crop.dataset.why = review.state.warnings.slide ? "This picture was not stored, and the slide is missing." : "The viewer has not sent this picture.";
  const [verdict, place] = [verdictOn(candidate), currentPlace()];
  Object.assign(byId("verdict"), { className: `chip ${verdict}`, textContent: VERDICT_NAMES[verdict], hidden: !verdict });
  byId("clear").disabled = !verdict;
  const isLeftOut = candidate.verdict && candidate.verdict !== "rejected" && !candidate.isCounted;
  const position = place ? `${place.name} ${place.number} of ${place.group.length}` : "Outside the hot spot";
  say("position", isLeftOut ? "Outside the bed: not counted" : position);
  say("confidence", candidate.confidence === null ? "" : `Detector ${candidate.confidence.toFixed(2)}`);
}
