// The banners over the slide, whether all is saved, and what undo and redo would do.
import { candidateAt, select } from "./cursor.js";
import { byId, counted, element, say } from "./dom.js";
import { act, steps } from "./history.js";
import { changed, onChange, review, watch } from "./review.js";

watch(banners, () => byId("banners").replaceChildren(...banners().map(drawBanner)));

onChange(() => {
  const { refusals, outage, unsaved } = review;
  const waiting = outage ? `${unsaved.length} not saved` : "Saving…";
  say("saving", unsaved.length ? waiting : steps.done.length && !refusals.length ? "✓ Saved" : "");
  for (const [id, [step]] of Object.entries({ undo: steps.done.slice(-1), redo: steps.undone.slice(-1) })) {
    byId(id).title = step ? `${id === "undo" ? "Undo" : "Redo"} ${step.words}` : "";
    byId(id).classList.toggle("idle", !step);
  }
});

function banners() {
  const { refusals, outage, unsaved, state } = review;
  const { slide: missing, ...others } = state?.warnings ?? {};
  const what = unsaved.every((step) => step.key) ? "verdict" : "change";
  const waiting = `${counted(unsaved.length, `${what} is`, `${what}s are`)} not saved, and will be sent as soon as that is possible.`;
  return [
    outage && { isError: true, text: `${outage} ${unsaved.length ? waiting : "Everything is saved."}` },
    ...refusals.map((refusal) => ({
      isError: true,
      text: refusal.text,
      buttons: [candidateAt(refusal.key) && ["Show", () => select(candidateAt(refusal.key))], ["Dismiss", () => dismiss(refusal)]],
    })),
    state?.has_later_analysis && {
      text: "The slide has been analyzed again since it was signed. You see it as signed. Your verdicts carry over to the new analysis, which needs a new sign-off.",
      buttons: [["Open the new analysis", () => act({ kind: "open" }, "opening the new analysis")]],
    },
    missing && { text: `The slide cannot be shown: ${missing} Until then you see the stored overview and pictures.` },
    ...Object.values(others).map((text) => ({ text })),
  ].filter(Boolean);
}

function drawBanner({ isError, text, buttons = [] }) {
  const made = buttons.filter(Boolean).map(([label, onclick]) => element("button", { onclick }, label));
  return element("p", { className: isError ? "banner error" : "banner" }, element("span", {}, text), ...made);
}

function dismiss({ text }) {
  review.refusals = review.refusals.filter((other) => other.text !== text);
  changed();
}
