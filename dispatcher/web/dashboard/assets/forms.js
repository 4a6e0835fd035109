// Fields, and what happens when a form is refused: it keeps its input, and the field says why.

import { ApiError } from "./api.js";
import { html } from "./dom.js";

let hints = 0;

export function labelled(label, control, hint) {
  const id = hint && `hint-${++hints}`;
  if (id) control.setAttribute("aria-describedby", id);
  return html(
    "div",
    { class: "field", "data-name": control.name },
    html("label", {}, html("span", {}, label), control),
    hint && html("div", { class: "subline", id }, hint),
  );
}

const PLAIN = { autocomplete: "off", spellcheck: "false" };

export const input = (attributes) => html("input", { ...PLAIN, ...attributes });
export const field = (label, attributes, hint) => labelled(label, input(attributes), hint);

export function textarea({ value = "", ...attributes }) {
  const rows = Math.min(
    12,
    Math.max(2, (value || attributes.placeholder || "").split("\n").length),
  );
  return html("textarea", { ...PLAIN, rows, ...attributes }, value);
}

// `choices` are [value, text].
export const select = ({ value: chosen = "", ...attributes }, choices) =>
  html(
    "select",
    attributes,
    choices.map(([value, text]) => html("option", { value, selected: value === chosen }, text)),
  );

export const suggestions = (id, values) =>
  html(
    "datalist",
    { id },
    values.map((value) => html("option", { value })),
  );

// For what the browser can tell by itself, in the server's shape.
export const invalid = (name, text) =>
  new ApiError(422, `${name}: ${text}`, "invalid", { [name]: text });

// Text that is no whole number goes to the server as it is, which says what is wrong with it.
export const wholeNumber = (text) => (/^-?\d+$/.test(text) ? Number(text) : text || null);

// A submit handler that runs `action(form)`, one at a time.
export function submitting(action) {
  let isBusy = false;
  return async (event) => {
    const form = event.currentTarget;
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    showProblems(form, null);
    try {
      await action(form);
    } catch (error) {
      if (!(error instanceof ApiError)) console.error(error);
      showProblems(form, error);
      form.querySelector("[aria-invalid]")?.focus();
    }
    isBusy = false;
  };
}

// Puts each problem under its field, and any other above the buttons. Null clears them.
export function showProblems(form, error) {
  for (const old of form.querySelectorAll(".problem")) old.remove();
  for (const control of form.elements) control.removeAttribute("aria-invalid");
  if (!error) return;
  const problem = (text) => html("p", { class: "problem error", role: "alert" }, text);
  const named = Object.entries(error.fields ?? {});
  const unplaced = named.length ? [] : [error.message];
  for (const [path, text] of named) {
    const control = controlFor(form, path);
    if (!control) {
      unplaced.push(`${path}: ${text}`);
      continue;
    }
    const name = control.labels[0].firstChild.textContent + path.slice(control.name.length);
    control.setAttribute("aria-invalid", true);
    control.closest(".field").append(problem(`${name}: ${text}`));
    control.closest("details")?.setAttribute("open", "");
  }
  form.querySelector(":scope > .actions").before(...unplaced.map(problem));
}

// That of "args.order.lines.0" is the one named "args.order", or else "args".
function controlFor(form, path) {
  const control = [...form.elements].find(({ name }) => name === path);
  const parent = path.slice(0, Math.max(0, path.lastIndexOf(".")));
  return control ?? (parent && controlFor(form, parent));
}
