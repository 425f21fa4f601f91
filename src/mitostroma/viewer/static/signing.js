// The two sign-offs, and what stands in their way.
import { couldRaiseScore, rivals } from "./advice.js";
import { byId, counted } from "./dom.js";
import { spotName } from "./gallery.js";
import { act, isSigned, onChange, review, takeBack } from "./review.js";

const PARTS = ["bed", "mitoses"];
const name = byId("name");

const partsToSign = () => PARTS.filter((part) => part === "bed" || review.state.spots.length);
const buttonFor = (part, kind) => byId(`sign-${part}`).querySelector(`.${kind}`);

export function addSigning() {
  name.value = localStorage.getItem("reviewer") ?? "";
  name.addEventListener("input", () => name.setCustomValidity(""));
  name.addEventListener("keydown", (event) => event.key === "Enter" && (event.preventDefault(), startSigning()));
  for (const part of PARTS) {
    buttonFor(part, "sign").addEventListener("click", () => sign(part));
    buttonFor(part, "withdraw").addEventListener("click", () => takeBack(review.state.sign_offs[part].id));
  }
  onChange(() => {
    PARTS.forEach(drawPart);
    drawStage();
  });
}

/** Move the keyboard to whatever comes next. Signing itself always takes a press of its own button. */
export function startSigning() {
  const buttons = PARTS.map((part) => buttonFor(part, "sign"));
  (name.value.trim() ? buttons.find((button) => !button.hidden && !button.disabled) : name)?.focus();
}

async function sign(part) {
  if (!name.value.trim()) {
    name.setCustomValidity("A sign-off needs your name.");
    name.reportValidity();
    return;
  }
  const isByKeyboard = document.activeElement.matches("button:focus-visible");
  localStorage.setItem("reviewer", name.value.trim());
  if ((await act({ kind: "sign", part, name: name.value })) && isByKeyboard) startSigning();
}

function drawPart(part) {
  const { spots, sign_offs } = review.state;
  const row = byId(`sign-${part}`);
  const signature = sign_offs[part];
  const undecided = part === "mitoses" ? spots[0]?.undecided : 0;
  const rival = part === "mitoses" && rivals().find(couldRaiseScore);
  const lines = [];
  if (isSigned(part)) {
    lines.push(`${signature.name}, ${new Date(signature.time).toLocaleDateString(undefined, { dateStyle: "medium" })}`);
  } else if (signature) {
    lines.push(`Sign-off by ${signature.name} has lapsed: ${signature.lapsed}.`);
  }
  if (undecided) lines.push(`${counted(undecided, "figure")} left to decide`);
  else if (rival) lines.push(`${spotName(rival)} is unreviewed and could score ${rival.score}`);
  if (!lines.length) lines.push(part === "bed" ? "Is it invasive tumor only?" : "Ready to sign");

  row.hidden = !partsToSign().includes(part);
  row.dataset.stage = isSigned(part) ? "signed" : signature ? "lapsed" : rival && !undecided ? "doubt" : "open";
  row.querySelector("small").textContent = lines.join("\n");
  const button = buttonFor(part, "sign");
  button.hidden = isSigned(part);
  button.disabled = Boolean(undecided || review.unsaved.length || row.hidden);
  button.classList.toggle("primary", !undecided && !spots[0]?.undecided);
  buttonFor(part, "withdraw").hidden = !isSigned(part);
}

function drawStage() {
  const signed = partsToSign().filter(isSigned);
  const hasLapsed = Object.values(review.state.sign_offs).some((signature) => signature.lapsed);
  const [stage, text] =
    signed.length === partsToSign().length ? ["reviewed", "Reviewed"]
    : hasLapsed ? ["lapsed", "Sign-off lapsed"]
    : review.state.is_started ? ["started", "In progress"]
    : ["unreviewed", "Unreviewed"];
  Object.assign(byId("stage"), { className: `chip ${stage}`, textContent: text, hidden: false });
}
