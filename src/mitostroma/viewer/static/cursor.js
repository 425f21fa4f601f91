// Which hot spot and figure this tab is looking at, and how it moves on.
import { act } from "./history.js";
import { changed, isSigned, review, verdictOn } from "./review.js";

export const VERDICT_NAMES = { "": "Undecided", accepted: "Mitosis", added: "Added mitosis", rejected: "Not a mitosis" };
const VERDICTS = { accept: "accepted", reject: "rejected", clear: "" };

let spotIndex = 0;
let key = null; // of the current figure; null between hot spots
let settled = null; // the state that those two belong to
let onMove = () => {};

/** `listener` brings the map to the current figure, or without one to the hot spot. */
export const whenMoved = (listener) => (onMove = listener);
export const currentSpot = () => review.state.spots[spotIndex];
export const undecidedIn = (figures) => figures.filter((figure) => !verdictOn(figure));
export const figureAt = (wanted) => wanted && review.state.marks.find((figure) => figure.key === wanted);
export const currentFigure = () => figureAt(key);
export const placeIn = (figures) => figures.findIndex((figure) => figure.key === key);

const galleryOf = (spot) => (spot ? [...spot.figures, ...spot.near_misses] : []);
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const circlesOf = ({ spots }) => spots.map((spot) => spot.circle);

/** Follow a new state. No other figure ever takes the current one's place unasked: a key may be on its way down. */
export function settle() {
  const [before, now] = [settled, review.state];
  settled = now;
  if (!before) {
    spotIndex = now.spots[0]?.undecided ? 0 : (now.chosen ?? 0);
    key = isSigned("slide") ? null : undecidedIn(currentSpot()?.figures ?? [])[0]?.key;
    if (key) onMove();
  } else if (!isSame(before.pin_um, now.pin_um)) {
    [spotIndex, key] = [0, null];
    onMove();
  } else if (before.outlines !== now.outlines || !isSame(circlesOf(before), circlesOf(now))) {
    spotIndex = Math.max(now.spots.findIndex((spot) => isSame(spot.circle, before.spots[spotIndex]?.circle)), 0);
    if (placeIn(galleryOf(currentSpot())) < 0) key = null;
  }
}

export function select(figure, { movesMap = true } = {}) {
  key = figure?.key;
  const holder = [currentSpot(), ...review.state.spots].find((spot) => placeIn(galleryOf(spot)) >= 0);
  if (holder) spotIndex = review.state.spots.indexOf(holder);
  changed();
  if (figure && movesMap) onMove();
}

/** Go to a hot spot's first undecided figure, or show the whole of one that has none. */
export function selectSpot(index) {
  spotIndex = index;
  select(undecidedIn(currentSpot().figures)[0], { movesMap: false });
  onMove();
}

export function figureNear([x, y], withinUm) {
  const distance = ({ point }) => Math.hypot(point[0] - x, point[1] - y);
  return review.state.marks.filter((mark) => distance(mark) <= withinUm).sort((a, b) => distance(a) - distance(b))[0];
}

export function step(by) {
  const figures = galleryOf(currentSpot());
  const at = placeIn(figures);
  const next = at >= 0 ? at + by : by > 0 ? 0 : currentSpot()?.figures.length - 1;
  if (figures[next]) select(figures[next]);
}

/** The current figure's `name`, `number` and `group` in the gallery, or null if it is in none. */
export function currentPlace() {
  const groups = { Figure: currentSpot()?.figures, "Near miss": currentSpot()?.near_misses };
  const [name, group] = Object.entries(groups).find(([, some]) => some && placeIn(some) >= 0) ?? [];
  return group ? { name, group, number: placeIn(group) + 1 } : null;
}

/** Decide the current figure and go to the next undecided one of its kind, never on into the near misses. */
export function decide(kind) {
  const [figure, place] = [currentFigure(), currentPlace()];
  const [verdict, was] = [VERDICTS[kind], verdictOn(figure)];
  if (verdict !== was && !(was === "added" && kind === "accept")) {
    const which = place ? `${place.name.toLowerCase()} ${place.number}` : "a figure outside the hot spot";
    const words = verdict ? `“${VERDICT_NAMES[verdict]}” for ${which}` : `clearing ${which}`;
    act({ kind, point_um: figure.point }, words, { key, verdict, was });
    if (verdictOn(figure) === was) return; // she has kept her sign-off instead
  }
  if (place && verdict) select(undecidedIn(place.group.slice(place.number))[0] ?? undecidedIn(currentSpot().figures)[0]);
}
