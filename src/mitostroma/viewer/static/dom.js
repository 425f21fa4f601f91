// Building the page. Text only ever enters as text, never as markup.

export const byId = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const onClick = (selector, run) => all(selector).forEach((control) => control.addEventListener("click", () => run(control)));

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function say(id, text) {
  byId(id).textContent = text;
}

export function press(button, isPressed) {
  button.setAttribute("aria-pressed", isPressed);
}

export const counted = (count, one, several = `${one}s`) => `${count} ${count === 1 ? one : several}`;
export const area = (mm2) => `${Number(mm2.toFixed(mm2 < 1 ? 3 : 2))}\u00a0mm²`;

const NOTICE_MS = 8000;
let noticeTimer = null;

/** Say for some seconds what has just happened. */
export function notify(text) {
  say("notice", text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => say("notice", ""), NOTICE_MS);
}
