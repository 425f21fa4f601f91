// What outlives the page. It is stored only while the page is gone, so a duplicated tab inherits none of it.
import { identity } from "./server.js";

/** Return what `describe` gave for each page of this result that has been left, and keep that when this one is. */
export function keep(storage, name, describe) {
  const prefix = `${name} ${identity} ${location.pathname}`;
  const keys = Object.keys(storage).filter((key) => key.startsWith(prefix));
  const kept = keys.map((key) => JSON.parse(storage.getItem(key)));
  for (const key of keys) storage.removeItem(key);
  const own = `${prefix} ${crypto.randomUUID()}`; // or two tabs would overwrite each other's
  addEventListener("pagehide", () => describe() && storage.setItem(own, JSON.stringify(describe())));
  return kept.filter(Boolean);
}

export const isReloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
