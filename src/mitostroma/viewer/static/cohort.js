// Sorting and filtering the cohort table, which the server has rendered.
import { all, byId, press } from "./dom.js";

const body = document.querySelector("tbody");
const rows = [...body.rows];
const headers = all("thead th");
const filters = all("#filters button");
const collator = new Intl.Collator(undefined, { numeric: true });
// Kept for the tab, so that the table is as it was left on the way back from a slide.
const view = { column: null, sign: 1, filter: "all", ...JSON.parse(sessionStorage.getItem("cohort")) };

function compare(first, second) {
  const [a, b] = [first, second].map((row) => row.cells[view.column]?.dataset.sort ?? "");
  if (!a || !b) return !a - !b; // what was not measured goes last, either way
  return view.sign * (headers[view.column].matches(".number") ? a - b : collator.compare(a, b));
}

function show(changes) {
  sessionStorage.setItem("cohort", JSON.stringify(Object.assign(view, changes)));
  const words = byId("search").value.trim().toLowerCase();
  for (const row of rows) {
    const isInGroup = view.filter === "all" || view.filter === row.dataset.group;
    row.hidden = !isInGroup || !row.dataset.words.toLowerCase().includes(words);
  }
  byId("nothing").hidden = rows.some((row) => !row.hidden);
  for (const button of filters) press(button, button.dataset.filter === view.filter);
  for (const header of headers) header.removeAttribute("aria-sort");
  if (headers[view.column]) {
    headers[view.column].setAttribute("aria-sort", view.sign > 0 ? "ascending" : "descending");
    body.append(...[...rows].sort(compare));
  }
}

headers.forEach((header, column) => {
  header.querySelector("button")?.addEventListener("click", () => {
    show({ column, sign: column === view.column ? -view.sign : 1 });
  });
});
for (const button of filters) button.addEventListener("click", () => show({ filter: button.dataset.filter }));
byId("search").addEventListener("input", () => show({}));
show({});
