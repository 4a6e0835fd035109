// Questions to the reader, and the outcome of what they asked for.

import { html } from "./dom.js";
import { reload } from "./routes.js";

const NOTICE_MS = 6000;

// A failure stays until it is dismissed.
export function notify(message, tone = "good") {
  const dismiss = html("button", { "aria-label": "Dismiss", onclick: () => notice.remove() }, "×");
  const notice = html("div", { class: `notice ${tone}` }, html("div", {}, message), dismiss);
  document.getElementById("notices").append(notice);
  if (tone === "good") setTimeout(() => notice.remove(), NOTICE_MS);
}

// A click handler that runs `action`, reports what it returns or throws, and refreshes the page.
// Clicks that come meanwhile are dropped: a double click must not trigger two runs.
const busy = new WeakSet();
export const acting = (action) => async (event) => {
  const button = event.currentTarget;
  if (busy.has(button) || event.detail > 1) return;
  busy.add(button);
  try {
    const message = await action();
    if (message) notify(message);
  } catch (error) {
    notify(error.message, "bad");
  }
  busy.delete(button);
  reload();
};

function open(title, content, buttons, onsubmit) {
  const form = html(
    "form",
    { method: "dialog", onsubmit },
    html("h2", {}, title),
    content,
    html("div", { class: "actions" }, buttons),
  );
  const dialog = html("dialog", { "aria-label": title }, form);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

// Resolves to the values of the fields in `content`, or to null if the reader backs out.
export function ask(title, content, verb, { danger = false } = {}) {
  return new Promise((resolve) => {
    const buttons = [
      html("button", { type: "button", onclick: () => dialog.close() }, "Go back"),
      html("button", { class: danger ? "danger" : "primary" }, verb),
    ];
    const submit = (event) => resolve(Object.fromEntries(new FormData(event.target)));
    const dialog = open(title, content, buttons, submit);
    dialog.addEventListener("close", () => resolve(null));
  });
}

// Runs `work({ report, isStopped })` behind a progress bar with a Stop button.
export async function withProgress(title, work) {
  const [bar, label] = [html("progress", { "aria-label": title }), html("p", {}, "Starting…")];
  const dialog = open(title, [label, bar], html("button", {}, "Stop"));
  function report(text, share) {
    label.textContent = text;
    if (share != null) bar.value = share;
  }
  try {
    return await work({ report, isStopped: () => !dialog.open });
  } finally {
    dialog.close();
  }
}
