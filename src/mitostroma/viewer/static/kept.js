// What outlives the page. It is stored only while the page is gone, so a duplicated tab inherits none of it.
import { identity } from "./server.js";

/** Return what `describe` gave when this result's page was last left, and keep that again when it is left. */
export function keep(storage, name, describe) {
  const key = `${name} ${identity} ${location.pathname}`;
  const kept = JSON.parse(storage.getItem(key));
  storage.removeItem(key);
  addEventListener("pagehide", () => describe() && storage.setItem(key, JSON.stringify(describe())));
  return kept;
}

export const isReloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
