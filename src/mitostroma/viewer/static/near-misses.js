// The near misses of a hot spot on one sheet, which lies over the slide: dozens are seen at a glance.
import { currentFigure, currentSpot, placeIn, select } from "./cursor.js";
import { byId, counted, say } from "./dom.js";
import { drawTiles } from "./pictures.js";
import { changed, onChange, verdictOn } from "./review.js";

const seen = new Set(); // hot spots, by their circle
let wantsSlide = false;

const idOf = (spot) => JSON.stringify(spot.circle);
export const hasUnseenNearMisses = (spot) => spot.near_misses.length > 0 && !seen.has(idOf(spot));

export function showNearMisses() {
  wantsSlide = false;
  const { near_misses } = currentSpot();
  select(near_misses[Math.max(placeIn(near_misses), 0)]);
}

export function hideNearMisses() {
  wantsSlide = true;
  changed();
}

export function addNearMisses() {
  byId("show-near").addEventListener("click", () => (byId("sheet").hidden ? showNearMisses() : hideNearMisses()));
  onChange(() => {
    const figures = currentSpot()?.near_misses ?? [];
    const isAmongThem = placeIn(figures) >= 0;
    if (isAmongThem) seen.add(idOf(currentSpot()));
    else wantsSlide = false;
    byId("sheet").hidden = !isAmongThem || wantsSlide;
    byId("show-near").hidden = !figures.length;
    const accepted = figures.filter((figure) => verdictOn(figure) === "accepted").length;
    say("near-count", `${counted(figures.length, "near miss", "near misses")}${accepted ? `, ${accepted} accepted` : ""}`);
    drawTiles(byId("near-misses"), figures, currentFigure());
  });
}
