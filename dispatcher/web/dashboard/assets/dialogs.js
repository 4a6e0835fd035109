// Questions to the reader, and the outcome of what they asked for.

import { mayAct } from "./api.js";
import { html } from "./dom.js";
import { submitting } from "./forms.js";
import { reload } from "./routes.js";

const NOTICE_MS = 6000;

// A failure stays until it is dismissed.
export function notify(message, tone = "good") {
  const dismiss = html("button", { "aria-label": "Dismiss", onclick: () => notice.remove() }, "×");
  const notice = html("div", { class: `notice ${tone}` }, html("div", {}, message), dismiss);
  document.getElementById("notices").append(notice);
  if (tone !== "bad") setTimeout(() => notice.remove(), NOTICE_MS);
}

// A click handler that runs `action`, reports what it throws or returns (a message, or that and a
// tone), and refreshes the page.
// Clicks that come meanwhile are dropped: a double click must not trigger two runs.
const busy = new WeakSet();
const acting = (action) => async (event) => {
  const button = event.currentTarget;
  if (busy.has(button) || event.detail > 1) return;
  busy.add(button);
  try {
    const message = await action();
    if (message) notify(...[message].flat());
  } catch (error) {
    notify(error.message, "bad");
  }
  busy.delete(button);
  reload();
};

// Every act is a button made here or a `formLink`, so the read token's holder sees none.
export const actButton = (text, label, action, kind) =>
  mayAct() && html("button", { class: kind, "aria-label": label, onclick: acting(action) }, text);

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

// Asks, and then calls `act` with the values of the fields in `content`. If that throws, the
// question stays open with its input. Resolves to what `act` returns, or null if the reader backs out.
export function ask(title, content, verb, { danger = false, act = () => true } = {}) {
  return new Promise((resolve) => {
    let acted = null;
    const buttons = [
      html("button", { type: "button", onclick: () => dialog.close() }, "Go back"),
      verb instanceof Node ? verb : html("button", { class: danger ? "danger" : "primary" }, verb),
    ];
    const submit = submitting(async (form) => {
      acted = Promise.resolve(act(Object.fromEntries(new FormData(form))));
      await acted.catch((error) => {
        // Once the question is closed, only a notice can tell of it.
        if (dialog.open) acted = null;
        throw error;
      });
      dialog.close();
    });
    const dialog = open(title, content, buttons, submit);
    dialog.addEventListener("close", () => resolve(acted));
  });
}

// Runs `work({ report, signal })` behind a progress bar, whose Stop button aborts the signal.
export async function withProgress(title, work) {
  const [bar, label] = [html("progress", { "aria-label": title }), html("p", {}, "Working…")];
  const dialog = open(title, [label, bar], html("button", {}, "Stop"));
  const stopper = new AbortController();
  dialog.addEventListener("close", () => stopper.abort());
  function report(text, share) {
    label.textContent = text;
    if (share != null) bar.value = share;
  }
  try {
    return await work({ report, signal: stopper.signal });
  } finally {
    dialog.close();
  }
}
