// The fields for a task and its arguments, made from the JSON Schema that its workers publish.

import { get, parseJson } from "./api.js";
import { html } from "./dom.js";
import { field, input, invalid, labelled, select, suggestions, textarea } from "./forms.js";
import { callout, muted } from "./widgets.js";

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;
const BOUNDS = {
  minimum: "at least",
  exclusiveMinimum: "above",
  maximum: "at most",
  exclusiveMaximum: "below",
};
const KINDS = { string: "text", integer: "whole number", number: "number", boolean: "yes or no" };
const FORMATS = {
  "date-time": "a time, such as 2027-03-01T10:00+01:00",
  date: "a date, such as 2027-03-01",
  duration: "a duration, such as PT90S",
  base64url: "bytes, as base64",
};
const DEEPEST_OUTLINE = 3;

const describeTask = async (name) => name && get("dashboard/api/task", { name });

export async function loadTask(name) {
  const [queues, task] = await Promise.all([get("dashboard/api/tasks"), describeTask(name)]);
  return { name, names: Object.keys(queues).sort(), task };
}

// `old` has the `args` and `redacted` of what is being copied or edited, whose task is then fixed.
// Returns the nodes, and `read()`, which gives the typed `args` and the names of those `kept`.
export function taskFields({ name, names, task }, old) {
  const place = html("fieldset", {});
  let readers;
  function show(described) {
    readers = described ? argumentFields(described, old) : [];
    place.replaceChildren(
      html("legend", {}, "Arguments"),
      ...(described ? [warning(described), ...readers.map(({ node }) => node)] : []).filter(
        Boolean,
      ),
      described ? "" : muted("Choose a task to see its parameters."),
    );
  }
  async function onchange({ target }) {
    const chosen = target.value.trim();
    // With a name that cannot be used, it is for the submit to say why.
    const described = await describeTask(chosen).catch(() => ({ redacted: [], hint: "" }));
    if (target.value.trim() !== chosen) return;
    show(described);
    place.dispatchEvent(new Event("input", { bubbles: true }));
  }
  function read() {
    const [args, kept] = [new Map(), []];
    for (const { read } of readers) read(args, kept);
    return { args: Object.fromEntries(args), kept };
  }
  show(task);
  const attributes = { value: name, list: !old && "tasks", readonly: Boolean(old), onchange };
  const chooser = field("Task", { name: "task", required: true, ...attributes });
  return { nodes: [chooser, suggestions("tasks", names), place], read };
}

const warning = ({ schema, hint }) =>
  !schema &&
  callout("warn", `No worker has published this task, so its runs wait until one does.${hint}`);

function argumentFields({ schema, redacted }, old) {
  const [declared, stored] = [schema?.properties, old?.args].map(
    (each) => new Map(Object.entries(each ?? {})),
  );
  const hidden = [...redacted, ...(old?.redacted ?? [])];
  const fields = [...new Set([...declared.keys(), ...stored.keys()])].map((name) =>
    argumentField(name, resolve(declared.get(name), schema), {
      schema,
      value: stored.get(name),
      isRequired: schema?.required?.includes(name),
      isHidden: hidden.includes(name),
    }),
  );
  return [...fields, otherArguments(schema?.properties)];
}

// Follows references, and takes "X or null" for X.
function resolve(part, schema) {
  const { $ref, anyOf, ...own } = part ?? {};
  const choices = anyOf?.filter((choice) => choice.type !== "null");
  if (choices?.length === 1) return { ...resolve(choices[0], schema), ...own };
  return { ...($ref && schema.$defs?.[$ref.replace("#/$defs/", "")]), ...own };
}

function argumentField(name, part, { schema, value, isRequired, isHidden }) {
  const isStored = value !== undefined;
  const choices = part.enum ?? (part.type === "boolean" ? [true, false] : null);
  const shown = isStored && !isHidden ? value : undefined;
  const isText = !choices && part.type === "string";
  const isNumber = !choices && ["integer", "number"].includes(part.type);
  const attributes = {
    name: `args.${name}`,
    value: isText ? String(shown ?? "") : JSON.stringify(shown, null, 2),
    placeholder: isStored && isHidden ? "hidden; leave empty to keep it" : null,
  };
  let control;
  if (choices) {
    const offered = [...new Set(shown === undefined ? choices : [...choices, shown])];
    const options = offered.map((each) => [JSON.stringify(each), String(each)]);
    control = select(attributes, [
      ["", attributes.placeholder ?? (isRequired ? "" : "(its default)")],
      ...options,
    ]);
  } else if (isHidden && (isText || isNumber)) {
    control = input({ ...attributes, type: "password", autocomplete: "new-password" });
  } else if (isNumber || (isText && !/[\r\n]/.test(attributes.value))) {
    control = input(attributes);
  } else {
    if (!isText) attributes.placeholder ??= JSON.stringify(outline(part, schema), null, 2);
    control = textarea(attributes);
  }
  const first = control.value;
  function read(args, kept) {
    const text = control.value;
    if (isStored && text === first) kept.push(name);
    else if (isText && text) args.set(name, text);
    else if (isNumber && NUMBER.test(text.trim())) args.set(name, JSON.rawJSON(text.trim()));
    else if (isNumber && text.trim() && text !== "null") args.set(name, text);
    else if (text.trim()) args.set(name, readJson(control));
  }
  return { node: labelled(name, control, hintFor(part, isRequired, choices)), read };
}

function hintFor(part, isRequired, choices) {
  const bounds = Object.entries(BOUNDS)
    .filter(([name]) => name in part)
    .map(([name, words]) => `${words} ${JSON.stringify(part[name])}`);
  const kind = !choices && (FORMATS[part.format] ?? part.format ?? KINDS[part.type] ?? "JSON");
  const need = "default" in part ? `default ${JSON.stringify(part.default)}` : "optional";
  const terms = [isRequired ? "required" : need, kind, ...bounds].filter(Boolean).join(", ");
  return part.description ? `${part.description} (${terms})` : terms;
}

// The shape of a value, with the names of kinds in the place of values.
function outline(part, schema, depth = 0) {
  const inner = (each) =>
    depth < DEEPEST_OUTLINE ? outline(resolve(each, schema), schema, depth + 1) : "…";
  if (part.type === "array") return [inner(part.items)];
  if (part.type !== "object") return part.enum?.join(" | ") ?? KINDS[part.type] ?? "…";
  return Object.fromEntries(
    Object.entries(part.properties ?? {}).map(([name, each]) => [name, inner(each)]),
  );
}

// For what no field can say: an empty text, a null, or a parameter that the schema does not name.
function otherArguments(hasSchema) {
  const control = textarea({ name: "args", placeholder: '{"name": "value"}' });
  function read(args) {
    const given = control.value.trim() ? readJson(control) : {};
    if (!control.value.trim().match(/^(\{|$)/)) throw invalid("args", "must be a JSON object.");
    for (const [name, value] of Object.entries(given)) args.set(name, value);
  }
  const box = labelled("Arguments as JSON", control, "These go before any field of the same name.");
  const node = hasSchema ? html("details", {}, html("summary", {}, "Other arguments"), box) : box;
  return { node, read };
}

function readJson({ name, value }) {
  try {
    return parseJson(value);
  } catch (error) {
    throw invalid(name, `is not valid JSON. Text needs double quotes. (${error.message})`);
  }
}
