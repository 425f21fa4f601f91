// The near misses of a hot spot on one sheet, which lies over the slide: dozens are seen at a glance.
import { currentCandidate, currentSpot, placeIn, select } from "./cursor.js";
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
    const candidates = currentSpot()?.near_misses ?? [];
    const isAmongThem = placeIn(candidates) >= 0;
    if (isAmongThem) seen.add(idOf(currentSpot()));
    else wantsSlide = false;
    byId("sheet").hidden = !isAmongThem || wantsSlide;
    byId("show-near").hidden = !candidates.length;
    const accepted = candidates.filter((candidate) => verdictOn(candidate) === "accepted").length;
    say("near-count", `${counted(candidates.length, "near miss", "near misses")}${accepted ? `, ${accepted} accepted` : ""}`);
    drawTiles(byId("near-misses"), candidates, currentCandidate());
  });
}
