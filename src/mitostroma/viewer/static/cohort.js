// Sorting and filtering the table of cases, which the server has rendered. Each body is a case, or a slide without one.
import { all, byId, onClick, press } from "./dom.js";
import { identity } from "./server.js";

const bodies = all("tbody");
const headers = all("thead th");
const collator = new Intl.Collator(undefined, { numeric: true });
// Kept for the tab, so that the table is as it was left on the way back from a slide.
const view = { column: null, sign: 1, filter: "all", search: "", ...JSON.parse(sessionStorage.getItem(`view ${identity}`)) };

function compare(first, second) {
  const [a, b] = [first, second].map((body) => body.rows[0].cells[view.column]?.dataset.sort ?? "");
  if (!a || !b) return !a - !b; // what was not measured goes last, either way
  return view.sign * (headers[view.column].matches(".number") ? a - b : collator.compare(a, b));
}

function show(changes) {
  sessionStorage.setItem(`view ${identity}`, JSON.stringify(Object.assign(view, changes)));
  const words = view.search.trim().toLowerCase();
  for (const row of all("tr.slide")) {
    const isInGroup = view.filter === "all" || view.filter === row.dataset.group;
    row.hidden = !isInGroup || !row.dataset.words.toLowerCase().includes(words);
  }
  for (const body of bodies) body.hidden = !body.querySelector(".slide:not([hidden])");
  byId("nothing").hidden = bodies.some((body) => !body.hidden);
  for (const button of all("#filters button")) press(button, button.dataset.filter === view.filter);
  for (const header of headers) header.removeAttribute("aria-sort");
  if (headers[view.column]) {
    headers[view.column].setAttribute("aria-sort", view.sign > 0 ? "ascending" : "descending");
    document.querySelector("table").append(...[...bodies].sort(compare));
  }
  offerNext(all("tr.slide:not([hidden])"));
}

/** The slide page goes on in this order too. */
function offerNext(rows) {
  const links = rows.map((row) => [row.querySelector(".name a"), row.dataset.group === "waiting"]).filter(([link]) => link);
  sessionStorage.setItem(`waiting ${identity}`, JSON.stringify(links.map(([link, isWaiting]) => [link.pathname, isWaiting])));
  const [next] = links.find(([, isWaiting]) => isWaiting) ?? [];
  Object.assign(byId("next"), { hidden: !next, href: next?.href ?? "" });
}

onClick("thead button", ({ parentElement: { cellIndex: column } }) => show({ column, sign: column === view.column ? -view.sign : 1 }));
onClick("#filters button", (button) => show({ filter: button.dataset.filter }));
byId("search").value = view.search;
byId("search").addEventListener("input", () => show({ search: byId("search").value }));
addEventListener("pageshow", (event) => event.persisted && location.reload()); // the browser's copy is from before the review
show({});
