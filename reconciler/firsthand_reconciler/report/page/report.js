"use strict";
const filters = document.getElementById("filters");
const rows = Array.from(document.querySelectorAll(".row"));
const batches = Array.from(document.querySelectorAll("#timeline .batch"));
let texts;

function applyFilters() {
  const { text, status, kind } = Object.fromEntries(new FormData(filters));
  const wanted = text.trim().toLowerCase();
  if (wanted) texts ??= rows.map((row) => row.textContent.toLowerCase());
  let shown = 0;
  rows.forEach((row, index) => {
    const statusFits = status === "finding" ? row.classList.contains("flagged") : row.dataset.status === status;
    const fits = (!status || statusFits) && (!kind || row.dataset.kind === kind) && (!wanted || texts[index].includes(wanted));
    if (row.hidden === fits) row.hidden = !fits;
    shown += fits;
  });
  for (const batch of batches) batch.hidden = !batch.querySelector(".row:not([hidden])");
  document.getElementById("shown").textContent = `${shown} of ${rows.length} rows`;
}

function clearFilters() {
  for (const name of ["text", "status", "kind"]) filters.elements[name].value = "";
  applyFilters();
}

function reveal(target) {
  if (!target) return;
  if (target.hidden) clearFilters();
  target.closest("details")?.setAttribute("open", "");
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: target.matches("section") ? "start" : "center" });
}

function step(candidates, forward) {
  const here = document.activeElement.closest(".row");
  const side = forward ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const ordered = forward ? candidates : [...candidates].reverse();
  reveal(ordered.find((row) => !here || here.compareDocumentPosition(row) & side));
}

const visible = () => rows.filter((row) => !row.hidden);
const flagged = () => rows.filter((row) => row.classList.contains("flagged"));
const shortcuts = new Map([
  ["/", () => filters.elements.text.focus()],
  ["j", () => step(visible(), true)],
  ["k", () => step(visible(), false)],
  ["n", () => step(flagged(), true)],
  ["p", () => step(flagged(), false)],
]);

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input") && event.key === "Enter") {
    event.preventDefault();
    reveal(visible()[0]);
  } else if (!event.target.matches("input, select") && shortcuts.has(event.key)) {
    event.preventDefault();
    shortcuts.get(event.key)();
  }
});

const followAddress = () => reveal(document.getElementById(location.hash.slice(1)));
// A click on the link that is already in the address changes nothing there, so it needs its own listener.
document.addEventListener("click", (event) => {
  if (event.target.closest("a")?.hash === location.hash) setTimeout(followAddress);
});
window.addEventListener("hashchange", followAddress);
filters.addEventListener("input", applyFilters);
filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("reset", clearFilters);
filters.hidden = false;
applyFilters();
followAddress();
