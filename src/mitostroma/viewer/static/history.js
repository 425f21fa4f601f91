// This tab's own steps, to undo and redo. It never takes back what another tab did.
import { notify } from "./dom.js";
import { changed, isSigned, keepOverReload, review, send } from "./review.js";

const PARTS = { bed: "the bed", mitoses: "the mitoses", slide: "the slide" };
const NOT_OF_THE_BED = ["accept", "reject", "add", "clear", "pin", "tubules", "pleomorphism"];

export const steps = keepOverReload("steps", () => steps) || { done: [], undone: [] };

export const signOffOf = (part) => `the sign-off of ${PARTS[part]}`;

/** Take a step, which `words` name. A verdict gives its candidate's `key`, the new `verdict` and what it `was`. */
export async function act(fields, words, { key, verdict, was } = {}) {
  if (!mayChange(fields.kind)) return "declined";
  const step = { id: crypto.randomUUID(), kind: fields.kind, words, key, verdict, was };
  steps.done.push(step);
  steps.undone = [];
  notify("");
  return settled(step, send({ ...fields, id: step.id }, { words, key, verdict }));
}

export const undo = () => cancel(true);
export const redo = () => cancel(false);

/** Cancel the last step, or else the last undoing. Return the step that it is about, if any. */
function cancel(isUndo) {
  const [from, to] = isUndo ? [steps.done, steps.undone] : [steps.undone, steps.done];
  const step = from.at(-1);
  if (!step || !mayChange(step.kind)) return null;
  to.push(from.pop());
  const fields = { kind: "undo", id: crypto.randomUUID(), target: isUndo ? step.id : step.undoing };
  if (isUndo) step.undoing = fields.id;
  const [doing, done, verdict] = isUndo ? ["undoing", "Undone", step.was] : ["redoing", "Redone", step.verdict];
  const sent = send(fields, { words: `${doing} ${step.words}`, key: step.key, verdict });
  notify(`${done}: ${step.words}`);
  settled(step, sent).then((answer) => answer === "refused" && notify(""));
  return step;
}

/** What did not reach the log cannot be taken back. */
async function settled(step, sent) {
  const answer = await sent;
  if (answer !== "logged") {
    for (const name of ["done", "undone"]) steps[name] = steps[name].filter((other) => other !== step);
    changed();
  }
  return answer;
}

/** No slip of the hand may make a sign-off lapse. */
function mayChange(kind) {
  if (kind === "sign" || kind === "withdraw") return true;
  const isSigning = (part) => review.unsaved.some(({ action }) => action.kind === "sign" && action.part === part);
  const covering = Object.keys(PARTS).filter((part) => part !== "bed" || !NOT_OF_THE_BED.includes(kind));
  const lapsing = covering.filter((part) => isSigned(part) || isSigning(part));
  const parts = lapsing.map((part) => PARTS[part]).join(" and ");
  return !parts || confirm(`Change what is signed off? The sign-off of ${parts} lapses until you sign again.`);
}
