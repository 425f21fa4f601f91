// Which hot spot and candidate this tab is looking at, and how it moves on.
import { act } from "./history.js";
import { changed, isSigned, onChange, review, verdictOn } from "./review.js";

export const VERDICT_NAMES = { "": "Undecided", accepted: "Mitosis", added: "Added mitosis", rejected: "Not a mitosis" };
const VERDICTS = { accept: "accepted", reject: "rejected", clear: "" };

let spotIndex = 0;
let key = null; // of the current candidate; null between hot spots
let settled = null; // the state that those two belong to
let onMove = () => {};

/** `listener` brings the map to the current candidate, or without one to the hot spot. */
export const whenMoved = (listener) => (onMove = listener);
export const currentSpot = () => review.state.spots[spotIndex];
export const undecidedIn = (candidates) => candidates.filter((candidate) => !verdictOn(candidate));
export const candidateAt = (wanted) => wanted && review.state.marks.find((candidate) => candidate.key === wanted);
export const currentCandidate = () => candidateAt(key);
export const placeIn = (candidates) => candidates.findIndex((candidate) => candidate.key === key);

const galleryOf = (spot) => (spot ? [...spot.candidates, ...spot.near_misses] : []);
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const hasVerdicts = () => review.state.marks.some(verdictOn);

/** Follow a new state. No other candidate ever takes the current one's place unasked: a key may be on its way down. */
onChange(() => {
  if (!review.state) return;
  const [before, now] = [settled, review.state];
  settled = now;
  if (!before) {
    // A slide opens on its bed, unless the count has begun.
    spotIndex = now.spots[0]?.undecided ? 0 : (now.chosen ?? 0);
    key = hasVerdicts() && !isSigned("slide") ? undecidedIn(currentSpot()?.candidates ?? [])[0]?.key : null;
  } else if (!isSame(before.pin_um, now.pin_um)) {
    [spotIndex, key] = [0, null];
    onMove();
  } else {
    const index = now.spots.findIndex((spot) => isSame(spot.circle, before.spots[spotIndex]?.circle));
    spotIndex = Math.max(index, 0);
    if ((index < 0 || before.outlines !== now.outlines) && before !== now && placeIn(galleryOf(currentSpot())) < 0) key = null;
  }
});

export function select(candidate, { movesMap = true } = {}) {
  key = candidate?.key;
  const holder = [currentSpot(), ...review.state.spots].find((spot) => placeIn(galleryOf(spot)) >= 0);
  if (holder) spotIndex = review.state.spots.indexOf(holder);
  changed();
  if (candidate && movesMap) onMove();
}

/** Go to a hot spot's first undecided candidate, or show the whole of one that has none. */
export function selectSpot(index) {
  spotIndex = index;
  select(undecidedIn(currentSpot().candidates)[0], { movesMap: false });
  onMove();
}

export function candidateNear([x, y], withinUm) {
  const distance = ({ point }) => Math.hypot(point[0] - x, point[1] - y);
  return review.state.marks.filter((mark) => distance(mark) <= withinUm).sort((a, b) => distance(a) - distance(b))[0];
}

export function step(by) {
  const candidates = galleryOf(currentSpot());
  const at = placeIn(candidates);
  const next = at >= 0 ? at + by : by > 0 ? 0 : currentSpot()?.candidates.length - 1;
  if (candidates[next]) select(candidates[next]);
}

/** The current candidate's `name`, `number` and `group` in the gallery, or null if it is in none. */
export function currentPlace() {
  const groups = { Candidate: currentSpot()?.candidates, "Near miss": currentSpot()?.near_misses };
  const [name, group] = Object.entries(groups).find(([, some]) => some && placeIn(some) >= 0) ?? [];
  return group ? { name, group, number: placeIn(group) + 1 } : null;
}

/** Decide the current candidate and go to the next undecided one of its kind, never on into the near misses. */
export function decide(kind) {
  const [candidate, place] = [currentCandidate(), currentPlace()];
  const [verdict, was] = [VERDICTS[kind], verdictOn(candidate)];
  if (verdict !== was && !(was === "added" && kind === "accept")) {
    const which = place ? `${place.name.toLowerCase()} ${place.number}` : "a candidate outside the hot spot";
    const words = verdict ? `“${VERDICT_NAMES[verdict]}” for ${which}` : `clearing ${which}`;
    act({ kind, point_um: candidate.point }, words, { key, verdict, was });
    if (verdictOn(candidate) === was) return; // she has kept her sign-off instead
  }
  if (place && verdict) select(undecidedIn(place.group.slice(place.number))[0] ?? undecidedIn(currentSpot().candidates)[0]);
}
