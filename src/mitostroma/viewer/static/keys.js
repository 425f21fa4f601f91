// The keyboard, and the guard against double clicks. A control names its own key in `data-key`.
import { goOn } from "./advice.js";
import { step } from "./cursor.js";
import { all, notify } from "./dom.js";
import { enterPoints } from "./findings.js";
import { map } from "./map.js";
import { finishShape, isDrawing } from "./tools.js";

const DOUBLE_CLICK_MS = 300; // nobody judges a new picture faster

const enter = () => (isDrawing() ? finishShape() : goOn());
const repeating = {
  arrowleft: () => step(-1),
  arrowright: () => step(1),
  "+": () => map.zoomIn(),
  "=": () => map.zoomIn(),
  "-": () => map.zoomOut(),
};
// A key that is held down must not decide a row of candidates unseen.
const single = { enter, 1: () => enterPoints(1), 2: () => enterPoints(2), 3: () => enterPoints(3) };
for (const control of all("[data-key]")) single[control.dataset.key] = () => control.hidden || control.click();

addEventListener("keydown", (event) => {
  const typed = event.key.toLowerCase();
  const key = typed === "z" && event.shiftKey ? "y" : typed;
  if (event.target.matches("input[type=text]")) return key === "escape" && event.target.blur();
  if (event.altKey || ((event.ctrlKey || event.metaKey) && !["z", "y"].includes(key))) return;
  if (key === "enter" && event.repeat) return event.preventDefault();
  if (key === "enter" && !isDrawing() && event.target.closest("button, a, summary")) return;
  const run = repeating[key] ?? (!event.repeat && single[key]);
  if (!run) return;
  event.preventDefault();
  event.target.blur(); // or a later Enter, meant to go on, would press a button that she has forgotten
  run();
});

let clickedAt = -Infinity;
addEventListener("click", (event) => {
  const button = event.detail && event.target.closest("button");
  if (!button) return;
  button.blur(); // so that Enter goes on with the review instead of pressing it again
  // The second half of a double click would hit what the first has brought there.
  // The system counts a quick run of verdicts as such too, so those go by the clock.
  const [isVerdict, isHasty] = [button.matches(".verdicts button"), event.timeStamp - clickedAt < DOUBLE_CLICK_MS];
  clickedAt = event.timeStamp;
  if (event.detail < 2 || (isVerdict && !isHasty)) return;
  event.stopPropagation();
  if (isVerdict) notify("A double click decides only one candidate.");
}, { capture: true });
