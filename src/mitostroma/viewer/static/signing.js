// The sign-offs, the verdicts that close a slide without measurements, and what stands in their way.
import { all, byId, onClick } from "./dom.js";
import { act, signOffOf } from "./history.js";
import { isSigned, loaded, onChange, review } from "./review.js";

await loaded;

const PARTS = ["bed", "mitoses", "slide"];
const { stages: STAGES, verdicts: VERDICTS } = JSON.parse(byId("signing").dataset.names);
const [name, reason] = [byId("name"), byId("reason")];

export function verdictText() {
  const { verdict, reason } = review.state.sign_offs.slide;
  return [VERDICTS[verdict], reason].filter(Boolean).join(": ");
}

const isNamed = Boolean(name.value); // by --reader. The first reader's name is remembered.
if (!isNamed) name.value = localStorage.getItem("reviewer") ?? "";
name.addEventListener("input", () => isNamed || localStorage.setItem("reviewer", name.value.trim()));
name.addEventListener("keydown", (event) => event.key === "Enter" && (event.preventDefault(), startSigning()));
for (const input of [name, reason]) input.addEventListener("input", () => input.setCustomValidity(""));
for (const part of PARTS) {
  onClick(`#sign-${part} .sign`, () => sign({ part }, signOffOf(part)));
  onClick(`#sign-${part} .withdraw`, () => act({ kind: "withdraw", part }, `withdrawing ${signOffOf(part)}`));
}
onClick("#closing button", (button) => close(button.value));
onChange(() => {
  const { stage } = review.state;
  PARTS.forEach(drawPart);
  byId("closing").hidden = isSigned("slide");
  for (const button of all("#closing button")) button.disabled = review.unsaved.length > 0 || review.hasOpenOutline;
  Object.assign(byId("stage"), { className: `chip ${stage}`, textContent: STAGES[stage], hidden: false });
});

/** Move the keyboard to whatever comes next. Signing itself always takes a press of its own button. */
export function startSigning() {
  const { measurements, stage } = review.state;
  const isEmpty = !measurements.tumor_bed_mm2;
  byId("closing").open ||= isEmpty && stage !== "reviewed";
  const offered = all(isEmpty ? "#closing button" : "#signing .sign");
  const next = offered.find((button) => button.offsetParent && !button.disabled);
  if (stage === "reviewed") document.activeElement.blur();
  else (name.value.trim() ? next : name)?.focus();
}

function close(verdict) {
  if (verdict === "not_assessable" && !isFilled(reason, "Say why the slide is not assessable.")) return;
  sign({ part: "slide", verdict, reason: reason.value }, `“${VERDICTS[verdict]}”`);
}

async function sign(fields, words) {
  if (!isFilled(name, "A sign-off needs your name.")) return;
  const isByKeyboard = document.activeElement.matches("button:focus-visible");
  if ((await act({ kind: "sign", name: name.value, ...fields }, words)) === "logged" && isByKeyboard) startSigning();
}

function isFilled(input, complaint) {
  input.setCustomValidity(input.value.trim() ? "" : complaint);
  return input.reportValidity();
}

function drawPart(part) {
  const { spots, sign_offs, obstacles, warnings } = review.state;
  const [row, signature] = [byId(`sign-${part}`), sign_offs[part]];
  const isOpen = part !== "slide" && !isSigned("slide") && (part === "bed" || spots.length > 0 || "search" in warnings);
  const unsettled = review.hasOpenOutline ? "Save or drop the open outline first." : warnings.searching && "Wait for the search.";
  const obstacle = isOpen && (unsettled || obstacles[part]);
  const lines = [part === "slide" && signature && verdictText(), signature && signedText(signature), obstacle].filter(Boolean);
  const question = part === "mitoses" ? "Ready to sign" : review.state.measurements.tumor_bed_mm2 ? "Is it invasive tumor only?" : "It is empty";

  row.hidden = !isOpen && !(signature && (part === "slide" || !isSigned("slide")));
  row.dataset.stage = isSigned(part) ? "signed" : signature ? "lapsed" : "open";
  row.querySelector("small").textContent = lines.join("\n") || question;
  Object.assign(row.querySelector(".withdraw"), { hidden: !signature, textContent: isSigned(part) ? "Withdraw" : "Dismiss" });
  const button = row.querySelector(".sign");
  if (!button) return;
  button.hidden = !isOpen || isSigned(part);
  button.disabled = Boolean(obstacle || review.unsaved.length);
  button.classList.toggle("primary", !spots.length || !obstacles.mitoses);
}

function signedText({ name, time, lapsed }) {
  const date = new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
  return lapsed ? `Sign-off by ${name} has lapsed: ${lapsed}.` : `${name}, ${date}`;
}
