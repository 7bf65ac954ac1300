"use strict";
const filters = document.getElementById("filters");
const pinned = document.querySelector(".pinned");
const rows = Array.from(document.querySelectorAll(".row"));
const batches = Array.from(document.querySelectorAll("#timeline .batch"));
const MOST_MARKED_ROWS = 100; // the others are marked when they are reached
const MOST_MARKS_IN_A_TEXT = 50;
let texts;

// Searching

/** Only what the run holds is searched, and none of the page's own labels. */
const contentOf = (row) => Array.from(row.querySelectorAll(".text"));

function wantedPattern(flags) {
  const wanted = filters.elements.text.value.trim();
  return wanted ? new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), flags) : null;
}

/** A match can cross the edge of a coloured word, so each piece of it is marked by itself. */
function markStretch(element, start, end) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const pieces = [];
  for (let at = 0; at < end && walker.nextNode(); at += walker.currentNode.length) {
    const node = walker.currentNode;
    if (at + node.length <= start) continue;
    const piece = new Range();
    piece.setStart(node, Math.max(start - at, 0));
    piece.setEnd(node, Math.min(end - at, node.length));
    pieces.push(piece);
  }
  for (const piece of pieces) piece.surroundContents(document.createElement("mark"));
}

function markMatches(row) {
  const pattern = wantedPattern("gi");
  if (!pattern || row.querySelector("mark")) return;
  for (const element of contentOf(row)) {
    const matches = Array.from(element.textContent.matchAll(pattern)).slice(0, MOST_MARKS_IN_A_TEXT);
    for (const match of matches) markStretch(element, match.index, match.index + match[0].length);
    if (matches.length) unfold(element.closest(".long"), true);
  }
}

function clearMarks() {
  for (const mark of document.querySelectorAll("mark")) {
    const parent = mark.parentNode;
    unfold(mark.closest(".long"), false);
    mark.replaceWith(...mark.childNodes);
    parent.normalize();
  }
}

function applyFilters() {
  const { status, kind } = Object.fromEntries(new FormData(filters));
  const pattern = wantedPattern("i");
  if (pattern) texts ??= rows.map((row) => contentOf(row).map((each) => each.textContent).join("\n"));
  rows.forEach((row, index) => {
    const statusFits = status === "finding" ? isFlagged(row) : row.dataset.status === status;
    const textFits = !pattern || pattern.test(texts[index]);
    const fits = (!status || statusFits) && (!kind || row.dataset.kind === kind) && textFits;
    if (row.hidden === fits) row.hidden = !fits;
  });
  for (const batch of batches) batch.hidden = !batch.querySelector(".row:not([hidden])");
  clearMarks();
  const shown = visible();
  shown.slice(0, MOST_MARKED_ROWS).forEach(markMatches);
  document.getElementById("shown").textContent = `${shown.length} of ${rows.length} rows`;
}

function clearFilters() {
  for (const name of ["text", "status", "kind"]) filters.elements[name].value = "";
  applyFilters();
}

// Getting around

const isFlagged = (row) => row.classList.contains("flagged");
const visible = () => rows.filter((row) => !row.hidden);
const isPinned = () => getComputedStyle(pinned).position === "sticky";
const topEdge = () => (isPinned() ? pinned.offsetHeight : 0);

function isOnScreen(element) {
  const box = element.getBoundingClientRect();
  return box.bottom > topEdge() && box.top < innerHeight;
}

function unfold(long, isOpen) {
  long?.classList.toggle("open", isOpen);
  long?.querySelector(".more").setAttribute("aria-expanded", isOpen);
}

/** Its heading comes to the top, unless that would leave its first match off the screen. */
function bringIntoView(target) {
  target.closest(".batch")?.classList.add("reached");
  target.scrollIntoView({ block: "start" });
  target.querySelector("mark")?.scrollIntoView({ block: "nearest" });
}

function reveal(target) {
  if (!target) return;
  if (target.hidden) clearFilters();
  if (target.matches(".row")) markMatches(target);
  target.closest("details")?.setAttribute("open", "");
  target.focus({ preventScroll: true });
  bringIntoView(target);
}

function goTo(row) {
  if (!row) return;
  history.replaceState(null, "", `#${row.id}`);
  reveal(row);
}

/** The first row that ends below the pinned bar. Batches come first, since only those near the screen are laid out. */
function topRow() {
  const endsBelow = (element) => !element.hidden && element.getBoundingClientRect().bottom > topEdge() + 1;
  return Array.from(batches.find(endsBelow)?.children ?? []).find(endsBelow);
}

/** From the row that has the focus. If the reader has scrolled away from it, from the row at the top. */
function step(candidates, forward) {
  const focused = document.activeElement.closest(".row");
  const isAtFocus = focused && isOnScreen(focused);
  const here = isAtFocus ? focused : topRow();
  const side = forward ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const isNext = (row) => (row === here ? !isAtFocus : !here || here.compareDocumentPosition(row) & side);
  goTo(forward ? candidates.find(isNext) : candidates.findLast(isNext));
}

const shortcuts = new Map([
  ["/", () => filters.elements.text.focus()],
  ["j", () => step(visible(), true)],
  ["k", () => step(visible(), false)],
  ["n", () => step(rows.filter(isFlagged), true)],
  ["p", () => step(rows.filter(isFlagged), false)],
]);

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input") && event.key === "Enter") {
    event.preventDefault();
    goTo(visible()[0]);
  } else if (!event.target.matches("input, select") && shortcuts.has(event.key)) {
    event.preventDefault();
    shortcuts.get(event.key)();
  }
});

const followAddress = () => reveal(document.getElementById(location.hash.slice(1)));

document.addEventListener("click", (event) => {
  const long = event.target.closest(".more")?.parentNode;
  unfold(long, !long?.classList.contains("open"));
  // A click on the link that is already in the address changes nothing there.
  if (event.target.closest("a")?.hash === location.hash) setTimeout(followAddress);
});
// A browser takes what lies under the pinned bar to be in view.
document.addEventListener("focusin", ({ target }) => {
  const isCovered = target.matches(".row :focus-visible") && target.getBoundingClientRect().top < topEdge();
  if (isCovered) target.scrollIntoView({ block: "start" });
});
window.addEventListener("hashchange", followAddress);
window.addEventListener("beforeprint", () => {
  for (const folded of document.querySelectorAll("details:not(#events)")) folded.open = true;
});
filters.addEventListener("input", () => {
  applyFilters();
  const first = visible()[0];
  if (first && isPinned()) bringIntoView(first);
  else filters.scrollIntoView({ block: "start" });
});
filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("reset", clearFilters);

const keepClearOfBar = () => document.documentElement.style.setProperty("--bar", `${topEdge()}px`);
new ResizeObserver(keepClearOfBar).observe(pinned);
document.documentElement.classList.add("scripted");
filters.hidden = false;
keepClearOfBar();
applyFilters();
followAddress();
