// A list stands still while the pointer or the keyboard is in it, so that a click meets the row
// that the reader aimed at. The rest of the page stays fresh.

import { patch } from "./dom.js";
import { redraw } from "./routes.js";

const main = document.querySelector("main");
let pointed = null;

const pointedRow = () => (pointed?.isConnected && pointed.closest(".list tr")) || null;
const focusedRow = () => main.querySelector(".list :focus-visible")?.closest("tr");

export const isListBehind = () => Boolean(main.querySelector("[data-behind]"));

// A new view shows its own rows at once.
export function drawKeepingRows(nodes, isNewView) {
  const rows = isNewView ? [] : [pointedRow(), focusedRow()].filter(Boolean);
  const lists = rows.map((row) => row.closest(".list"));
  const anchor = isNewView ? null : pointedRow();
  const top = anchor?.getBoundingClientRect().top;
  const focused = document.activeElement;
  patch(main, nodes, lists);
  // A node that had to move has lost the focus.
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  if (anchor?.isConnected) keepAt(anchor, top);
  else Object.assign(main.style, { marginTop: "", minHeight: "" });
}

// What is above the list may have grown or shrunk. Where scrolling cannot make up for it, room does.
function keepAt(row, top) {
  const drift = () => Math.round(row.getBoundingClientRect().top - top);
  if (!drift()) return;
  main.style.minHeight = `${scrollY + innerHeight + drift()}px`;
  scrollBy(0, drift());
  main.style.marginTop = `${(Number.parseFloat(main.style.marginTop) || 0) - drift()}px`;
}

function point(target) {
  const before = pointedRow()?.closest(".list");
  pointed = target;
  if (before && before !== pointedRow()?.closest(".list")) redraw();
}

// A finger points at nothing once it has lifted.
addEventListener("pointerover", (event) =>
  point(event.pointerType === "touch" ? null : event.target),
);
document.documentElement.addEventListener("pointerleave", () => point(null));
addEventListener("focusout", () => isListBehind() && setTimeout(redraw));
