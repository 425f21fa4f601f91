// Which hot spot and figure this tab is looking at, and how it moves on.
import { act, changed, keyOf, review, takeBack, verdictOn } from "./review.js";

const SAME_FIGURE_UM = 7.5;

let spotIndex = 0;
let key = null; // of the current figure; null between hot spots
let circles = null;
let onMove = () => {};

export const whenMoved = (listener) => (onMove = listener);
export const currentSpot = () => review.state.spots[spotIndex];
export const undecidedIn = (figures) => figures.filter((figure) => !verdictOn(figure));
export const currentFigure = () => review.state.marks.find((figure) => figure.key === key);

const galleryOf = (spot) => (spot ? [...spot.figures, ...spot.near_misses] : []);
const placeIn = (figures) => figures.findIndex((figure) => figure.key === key);

/** Start again whenever the hot spots have moved, or the current figure has gone. */
export function settle() {
  const { spots, chosen, outlines } = review.state;
  const latest = JSON.stringify([outlines, spots.map((spot) => spot.circle)]);
  if (latest === circles && (key === null || currentFigure())) return;
  if (latest !== circles) spotIndex = chosen ?? 0;
  circles = latest;
  key = undecidedIn(currentSpot()?.figures ?? [])[0]?.key ?? null;
}

export function select(figure, { movesMap = true } = {}) {
  key = figure?.key ?? null;
  const holder = review.state.spots.findIndex((spot) => placeIn(galleryOf(spot)) >= 0);
  if (holder >= 0) spotIndex = holder;
  changed();
  if (figure && movesMap) onMove(figure);
}

export function selectSpot(index) {
  spotIndex = index;
  select(undecidedIn(currentSpot().figures)[0], { movesMap: false });
}

export function selectNear([x, y], options, withinUm = SAME_FIGURE_UM) {
  const distance = ({ point }) => Math.hypot(point[0] - x, point[1] - y);
  const [nearest] = review.state.marks.filter((mark) => distance(mark) <= withinUm).sort((a, b) => distance(a) - distance(b));
  if (nearest) select(nearest, options);
}

export function step(by) {
  const figures = galleryOf(currentSpot());
  const at = placeIn(figures);
  const next = at >= 0 ? at + by : by > 0 ? 0 : currentSpot()?.figures.length - 1;
  if (figures[next]) select(figures[next]);
}

/** Decide the current figure and go to the next undecided one of its kind, never on into the near misses. */
export async function decide(kind) {
  const figure = currentFigure();
  if (!figure) return;
  const saved = act({ kind, point_um: figure.point });
  const { figures, near_misses } = currentSpot() ?? {};
  const group = [figures, near_misses].find((some) => some && placeIn(some) >= 0);
  if (group && kind !== "clear") {
    const later = undecidedIn(group.slice(placeIn(group)));
    select(later[0] ?? undecidedIn(figures)[0]);
  }
  if (!(await saved)) selectNear(figure.point);
}

export async function undo() {
  const last = review.done.at(-1);
  if (!last) return;
  const figure = last.point && review.state.marks.find((mark) => mark.key === keyOf(last.point));
  if (figure) select(figure);
  await takeBack(last.id);
}
