// The hot spots on offer, the current figure, and the gallery.
import { currentFigure, currentSpot, decide, select, undecidedIn } from "./cursor.js";
import { byId, counted, element, press, say } from "./dom.js";
import { act, onChange, review, verdictOn } from "./review.js";
import { address } from "./server.js";

const VERDICT_NAMES = { "": "Undecided", accepted: "Mitosis", added: "Added mitosis", rejected: "Not a mitosis" };

const tiles = new Map(); // by picture, so that none is loaded twice
let shownKey = null;

export function spotName(spot) {
  const { spots } = review.state;
  if (!spot.circle) return "Whole bed";
  if (spot.is_pinned) return "Pinned hot spot";
  return spots[1] ? `Hot spot ${spots.indexOf(spot) + 1}` : "Hot spot";
}

export function addGallery(openSpot) {
  for (const kind of ["accept", "reject"]) byId(kind).addEventListener("click", () => decide(kind));
  byId("unpin").addEventListener("click", () => act({ kind: "pin", point_um: null }));
  watchLoading(byId("crop"));
  onChange(() => {
    const [spot, figure] = [currentSpot(), currentFigure()];
    drawSpots(spot, openSpot);
    drawProgress(spot);
    drawFigure(spot, figure);
    drawTiles(byId("proposed"), spot?.figures ?? [], figure);
    drawTiles(byId("near-misses"), spot?.near_misses ?? [], figure);
    byId("near-title").hidden = !spot?.near_misses.length;
    byId("keys").hidden = !spot;
    if (shownKey !== figure?.key) {
      const next = figure ? byId("gallery").querySelector("[aria-pressed=true]") : byId("near-misses");
      next?.scrollIntoView({ block: "nearest" });
    }
    shownKey = figure?.key;
  });
}

function pictureOf({ point: [x, y] }) {
  const { analysis, warnings } = review.state;
  return address("crop", { x, y, version: `${analysis}${warnings.slide ? "-missing" : ""}` });
}

function watchLoading(holder) {
  for (const event of ["load", "error"]) {
    holder.querySelector("img").addEventListener(event, () => (holder.dataset.picture = event));
  }
}

function drawSpots(current, openSpot) {
  const { spots } = review.state;
  const tabs = byId("spots");
  // The buttons stay, so that a reply between pressing and releasing one does not swallow the click.
  while (tabs.children.length > spots.length) tabs.lastChild.remove();
  while (tabs.children.length < spots.length) {
    const index = tabs.children.length;
    tabs.append(element("button", { onclick: () => openSpot(index) }, element("span", {}), element("small", {})));
  }
  spots.forEach((spot, index) => {
    const [name, count] = tabs.children[index].children;
    name.textContent = spotName(spot);
    count.textContent = spot.undecided ? `${spot.count} provisional` : `✓ ${spot.count} confirmed`;
    press(tabs.children[index], spot === current);
  });
}

function drawProgress(spot) {
  const total = spot?.figures.length ?? 0;
  const done = total - undecidedIn(spot?.figures ?? []).length;
  say("progress-text", total ? `${done} of ${counted(total, "figure")} decided` : "");
  Object.assign(byId("progress"), { max: total || 1, value: done, hidden: !total });
  byId("unpin").hidden = !review.state.has_pin;
}

function drawFigure(spot, figure) {
  byId("figure").hidden = !figure;
  if (!figure) return;
  const image = byId("crop").querySelector("img");
  if (image.getAttribute("src") !== pictureOf(figure)) {
    image.src = pictureOf(figure);
    // The earlier figure must not stand under this one's caption while the picture loads.
    byId("crop").dataset.picture = image.complete && image.naturalWidth ? "load" : "waiting";
  }
  const verdict = verdictOn(figure);
  Object.assign(byId("verdict"), { className: `chip ${verdict}`, textContent: VERDICT_NAMES[verdict], hidden: !verdict });
  const groups = { Figure: spot?.figures ?? [], "Near miss": spot?.near_misses ?? [] };
  const places = Object.entries(groups).map(([name, group]) => {
    const at = group.findIndex(({ key }) => key === figure.key);
    return at >= 0 && `${name} ${at + 1} of ${group.length}`;
  });
  const isLeftOut = figure.verdict && figure.verdict !== "rejected" && !figure.isCounted;
  say("position", isLeftOut ? "Outside the bed: not counted" : places.find(Boolean) || "Outside the hot spot");
  say("confidence", figure.confidence === null ? "" : `Detector ${figure.confidence.toFixed(2)}`);
}

function drawTiles(holder, figures, current) {
  const wanted = figures.map((figure, index) => {
    const tile = tileOf(figure);
    const verdict = verdictOn(figure);
    tile.className = `tile ${verdict}`;
    tile.ariaLabel = `${index + 1}: ${VERDICT_NAMES[verdict]}`;
    press(tile, figure.key === current?.key);
    return tile;
  });
  if (wanted.length !== holder.children.length || wanted.some((tile, at) => tile !== holder.children[at])) {
    holder.replaceChildren(...wanted);
  }
}

function tileOf(figure) {
  const src = pictureOf(figure);
  if (!tiles.has(src)) {
    const image = element("img", { loading: "lazy", alt: "", src });
    tiles.set(src, element("button", { onclick: () => select(figure), tabIndex: -1 }, image));
  }
  return tiles.get(src);
}
