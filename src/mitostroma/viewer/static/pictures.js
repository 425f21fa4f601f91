// The pictures of candidates, alone and as tiles.
import { select, VERDICT_NAMES } from "./cursor.js";
import { element, press } from "./dom.js";
import { review, verdictOn } from "./review.js";
import { address, token } from "./server.js";

const tiles = new Map(); // by picture, so that none is loaded twice

/** Changes when a picture of the slide may have, or one that failed to load is worth asking for again. */
export function pictureVersion() {
  const { analysis, warnings } = review.state;
  return `${analysis}-${review.outages}-${token.slice(0, 4)}${warnings.slide ? "-missing" : ""}`;
}

export const pictureOf = ({ point: [x, y] }) => address("crop", { x, y, version: pictureVersion() });

export function drawTiles(holder, candidates, current) {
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
