// The hot spots on offer, the current candidate, the gallery, and the sheet of near misses, on which dozens are seen at a glance.
import { currentCandidate, currentPlace, currentSpot, decide, placeIn, select, selectSpot, undecidedIn, VERDICT_NAMES } from "./cursor.js";
import { byId, counted, element, notify, onClick, press, say } from "./dom.js";
import { act } from "./history.js";
import { changed, loaded, onChange, review, verdictOn, watch } from "./review.js";
import { address, token } from "./server.js";

await loaded;

const crop = byId("crop");
const image = crop.querySelector("img");
const tiles = new Map(); // by picture, so that none is loaded twice
const seenSheets = new Set(); // by their hot spot's circle
let wantsSlide = false; // although a near miss is the current candidate, and the sheet lies over the slide

export const spotName = ({ circle, number }) => (circle ? `Hot spot ${number}` : "Whole bed");
export const hasUnseenNearMisses = (spot) => spot.near_misses.length > 0 && !seenSheets.has(JSON.stringify(spot.circle));
const pictureOf = ({ point: [x, y] }) => address("crop", { x, y, version: pictureVersion() });

onClick("#accept, #reject, #clear", (button) => decideIfShown(button.id));
onClick("#show-near", () => (byId("sheet").hidden ? showNearMisses() : hideNearMisses()));
onClick("#unpin", () => act({ kind: "pin", point_um: null }, "unpinning the hot spot"));
for (const event of ["load", "error"]) image.addEventListener(event, () => (crop.dataset.picture = event));
onChange(() => {
  const spot = currentSpot();
  drawSheet(spot);
  drawSpots(spot);
  drawProgress(spot);
  drawCandidate(currentCandidate());
  drawTiles(byId("proposed"), spot?.candidates ?? []);
  byId("keys").hidden = !spot;
});
watch(() => currentCandidate()?.key, () => document.querySelector(".tile[aria-pressed=true]")?.scrollIntoView({ block: "nearest" }));

/** Changes when a picture of the slide may have, or one that failed to load is worth asking for again. */
export function pictureVersion() {
  const { analysis, warnings } = review.state;
  return `${analysis}-${review.outages}-${token.slice(0, 4)}${warnings.slide ? "-missing" : ""}`;
}

export function showNearMisses() {
  wantsSlide = false;
  const { near_misses } = currentSpot();
  select(near_misses[Math.max(placeIn(near_misses), 0)]);
}

export function hideNearMisses() {
  wantsSlide = true;
  changed();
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

function drawSheet(spot) {
  const candidates = spot?.near_misses ?? [];
  const isAmongThem = placeIn(candidates) >= 0;
  if (isAmongThem) seenSheets.add(JSON.stringify(spot.circle));
  else wantsSlide = false;
  byId("sheet").hidden = !isAmongThem || wantsSlide;
  byId("show-near").hidden = !candidates.length;
  const accepted = candidates.filter((candidate) => verdictOn(candidate) === "accepted").length;
  say("near-count", `${counted(candidates.length, "near miss", "near misses")}${accepted ? `, ${accepted} accepted` : ""}`);
  drawTiles(byId("near-misses"), candidates);
}

function drawTiles(holder, candidates) {
  const current = currentCandidate();
  const wanted = candidates.map((candidate, index) => {
    const tile = tileOf(candidate);
    const verdict = verdictOn(candidate);
    tile.className = `tile ${verdict}`;
    tile.ariaLabel = `${index + 1}: ${VERDICT_NAMES[verdict]}`;
    press(tile, candidate.key === current?.key);
    return tile;
  });
  if (wanted.length !== holder.children.length || wanted.some((tile, at) => tile !== holder.children[at])) {
    holder.replaceChildren(...wanted);
  }
}

/** All of a hot spot's are loaded ahead, so that no key waits for a picture, nor for a viewer that has stopped. */
function tileOf(candidate) {
  const src = pictureOf(candidate);
  if (!tiles.has(src)) {
    const image = element("img", { fetchPriority: "low", alt: "", src });
    tiles.set(src, element("button", { onclick: () => select(candidate), tabIndex: -1 }, image));
  }
  return tiles.get(src);
}
