// The review as the server last described it, and the steps on their way there.
import { ask, identity, restarts } from "./server.js";

const POLL_MS = 2000;
const PATIENCE_MS = 5000;
const REFUSAL_MS = 8000; // the least that one is shown, or the rest of a quick burst would hide it
const HUNG = "The viewer does not answer. If that lasts, stop it and start it again.";

// What outlives the page is stored only while the page is gone, so a duplicated tab inherits none of it.
/** Return what `describe` gave for each page of this result that has been left, and keep that when this one is. */
function keep(storage, name, describe) {
  const prefix = `${name} ${identity} ${location.pathname}`;
  const keys = Object.keys(storage).filter((key) => key.startsWith(prefix));
  const kept = keys.map((key) => JSON.parse(storage.getItem(key)));
  for (const key of keys) storage.removeItem(key);
  const own = `${prefix} ${crypto.randomUUID()}`; // or two tabs would overwrite each other's
  addEventListener("pagehide", () => describe() && storage.setItem(own, JSON.stringify(describe())));
  return kept.filter(Boolean);
}

/** The same for what only a reload of this tab may take over. */
export function keepOverReload(name, describe) {
  const [kept] = keep(sessionStorage, name, describe);
  return performance.getEntriesByType("navigation")[0]?.type === "reload" && kept;
}

export const review = {
  state: null,
  outlines: null,
  // Shown already, so that a quick hand never waits, and sent until the server has taken or refused them.
  unsaved: keep(localStorage, "unsaved", () => review.unsaved.length && review.unsaved).flat(),
  refusals: [],
  outage: null, // why the server cannot be used now
  outages: 0, // that have passed
  hasOpenOutline: false,
};

const tab = keepOverReload("tab", () => tab) || crypto.randomUUID();
const listeners = [];
let wake = () => {};

export const onChange = (listener) => listeners.push(listener);
export const changed = () => listeners.forEach((listener) => listener());
restarts.addEventListener("message", () => (wake(), changed()));

/** A module that draws the review awaits this, and so holds back those that import it. */
export const loaded = new Promise((resolve) => onChange(() => review.state && resolve()));

/** Run `draw` whenever what `describe` returns has changed. Return the check, for other events to call. */
export function watch(describe, draw) {
  let shown;
  const check = () => {
    const now = JSON.stringify(describe() ?? null);
    if (now !== shown) draw();
    shown = now;
  };
  onChange(check);
  return check;
}

export const isSigned = (part) => review.state.sign_offs[part]?.lapsed === null;

/** The saved verdict on a candidate, unless a newer one is on its way. */
export const verdictOn = ({ key, verdict }) => review.unsaved.findLast((step) => step.key === key)?.verdict ?? verdict;

/** The same for the points of `kind`, which is "tubules" or "pleomorphism". */
export const pointsFor = (kind) => (review.unsaved.findLast(({ action }) => action.kind === kind)?.action ?? { points: review.state[kind] }).points;

/** Resolves to "logged", "repeat" or "refused". `about` has the step in `words`, and may have a candidate's `key` and `verdict`. */
export function send(fields, about) {
  const { steps, revision, slide } = review.state; // what is on the screen now
  const step = { ...about, action: { ...fields, tab, steps_shown: steps }, query: { revision, mpp: slide.mpp } };
  review.unsaved.push(step);
  review.refusals = review.refusals.filter(({ time }) => Date.now() - time < REFUSAL_MS);
  wake();
  changed();
  return new Promise((resolve) => (step.resolve = resolve));
}

export function refuse(text, key) {
  review.refusals = [...review.refusals.filter((other) => other.text !== text), { text, key, time: Date.now() }];
  changed();
}

/** Load the review, save its steps one at a time, and follow other tabs and new analyses. */
async function follow() {
  for (;;) {
    const step = review.state && review.unsaved[0];
    const hung = setTimeout(() => setOutage(review.outage ?? HUNG), PATIENCE_MS);
    const outage = await (step ? save(step) : poll()).then(() => null, (error) => error.message);
    clearTimeout(hung);
    setOutage(outage);
    if (outage || !(step || review.unsaved.length)) await new Promise((resolve) => setTimeout((wake = resolve), POLL_MS));
  }
}

async function save({ action, query, words, key, resolve }) {
  let answer = "refused";
  try {
    const state = await ask("actions", { body: action, query });
    await adopt(state);
    answer = state.is_logged ? "logged" : "repeat";
  } catch (error) {
    if (!error.isRefusal) throw error;
    refuse(`Not saved: ${words}. ${error.message}`, key);
  }
  review.unsaved.shift();
  resolve?.(answer); // no sender waits for a step that an earlier page has left
  changed();
}

async function poll() {
  const state = await ask("state", { query: { known: review.state?.version ?? "" } });
  if (!state) return;
  await adopt(state);
  changed();
}

function setOutage(outage) {
  if (outage === review.outage) return;
  review.outage = outage;
  if (!outage) review.outages += 1;
  changed();
}

async function adopt(state) {
  if (state.outlines !== review.state?.outlines) review.outlines = await ask("outlines");
  state.marks = state.marks.map(toCandidate);
  for (const spot of state.spots) {
    spot.candidates = spot.candidates.map(toCandidate);
    spot.near_misses = spot.near_misses.map(toCandidate);
  }
  review.state = state;
}

function toCandidate([x, y, confidence, verdict, isCounted]) {
  return { key: `${x},${y}`, point: [x, y], confidence, verdict, isCounted };
}

addEventListener("beforeunload", (event) => (review.unsaved.length || review.hasOpenOutline) && event.preventDefault());
follow();
