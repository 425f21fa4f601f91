// The review as the server last described it, and the actions on their way there.
import { ask } from "./server.js";

const POLL_MS = 2000;
const UNDO_KEY = `undo ${location.pathname}`;
const VERDICTS = { accept: "accepted", reject: "rejected", clear: "" };

export const review = {
  state: null,
  outlines: null,
  unsaved: [], // actions that are shown already, so that a quick hand never waits
  // This tab's own actions: it never takes back what another tab did.
  done: JSON.parse(sessionStorage.getItem(UNDO_KEY)) ?? [],
  refusal: null, // why the latest action failed
  outage: null, // why the latest poll failed
};

const listeners = [];
let queue = Promise.resolve();

export const onChange = (listener) => listeners.push(listener);
export const changed = () => listeners.forEach((listener) => listener());
export const keyOf = (point) => point.join();

/** The saved verdict on a figure, unless a newer one is on its way. */
export function verdictOn(figure) {
  const latest = review.unsaved.findLast(({ kind, point_um }) => kind in VERDICTS && keyOf(point_um) === figure.key);
  return latest ? VERDICTS[latest.kind] : figure.verdict;
}

export const isSigned = (part) => review.state.sign_offs[part]?.lapsed === null;

/** Save an action. Resolves to whether the server took it. */
export function act(fields) {
  const action = { ...fields, id: crypto.randomUUID() };
  const query = { revision: review.state.revision, mpp: review.state.slide.mpp }; // what is on the screen now
  remember([...review.done, { id: action.id, point: action.point_um }]);
  return send(action, () =>
    ask("actions", { method: "POST", body: action, query }).catch((error) => {
      forget(action.id);
      throw error;
    }),
  );
}

export function takeBack(id) {
  const before = review.done.filter((step) => step.id === id);
  forget(id);
  return send({ kind: "undo" }, () =>
    ask(`actions/${encodeURIComponent(id)}`, { method: "DELETE" }).catch((error) => {
      remember([...review.done, ...before]);
      throw error;
    }),
  );
}

/** Load the review, and from then on follow other tabs and new analyses. */
export async function follow() {
  await inTurn(poll);
  setTimeout(follow, POLL_MS);
}

function send(action, request) {
  review.unsaved.push(action);
  review.refusal = null; // not on success, or the rest of a quick burst would hide that one action was lost
  changed();
  return inTurn(async () => {
    try {
      await adopt(await request());
      return true;
    } catch (error) {
      review.refusal = `Not saved. ${error.message}`;
      return false;
    } finally {
      review.unsaved.shift();
      changed();
    }
  });
}

async function poll() {
  const before = [review.state, review.outage];
  try {
    const state = await ask("state", { query: { known: review.state?.version ?? "" } });
    if (state) await adopt(state);
    review.outage = null;
  } catch (error) {
    review.outage = error.message;
  }
  if (review.state !== before[0] || review.outage !== before[1]) changed();
}

/** One request at a time, so that replies arrive in the order of the actions. */
function inTurn(work) {
  const turn = queue.then(work);
  queue = turn.catch(reportError);
  return turn;
}

async function adopt(state) {
  if (state.outlines !== review.state?.outlines) review.outlines = await ask("outlines");
  state.marks = state.marks.map(toFigure);
  for (const spot of state.spots) {
    spot.figures = spot.figures.map(toFigure);
    spot.near_misses = spot.near_misses.map(toFigure);
  }
  review.state = state;
}

function toFigure([x, y, confidence, verdict, isCounted]) {
  return { key: keyOf([x, y]), point: [x, y], confidence, verdict, isCounted };
}

function remember(done) {
  review.done = done;
  sessionStorage.setItem(UNDO_KEY, JSON.stringify(done));
}

function forget(id) {
  remember(review.done.filter((step) => step.id !== id));
}
