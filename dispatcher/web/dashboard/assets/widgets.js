// The pieces that pages are made of.

import { html } from "./dom.js";
import { count, NOTHING, relative, stamp, zone } from "./format.js";
import { go, href } from "./routes.js";

const MAX_CHARACTERS = 100_000;
const TONES = {
  good: ["succeeded", "active", "alive", "warm"],
  info: ["running"],
  warn: ["paused", "skipped", "late"],
  bad: ["failed", "lost", "broken", "dead", "no worker", "costly"],
  odd: ["missed"],
};

export const toneOf = (word) =>
  Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "plain";
export const badge = (word, tone = toneOf(word)) => html("span", { class: `badge ${tone}` }, word);
export const muted = (...text) => html("span", { class: "muted" }, text);
export const subline = (...text) => html("div", { class: "subline" }, text);
export const empty = (...text) => html("p", { class: "empty" }, text);
export const code = (text) => html("code", {}, text);
export const link = (page, params, ...text) => html("a", { href: href(page, params) }, text);
export const runLink = (id) => id && html("a", { href: href("run", { id }), class: "id" }, id);
export const scheduleLink = (id) => id && link("schedule", { id }, id);

export function when(time) {
  if (!time) return muted(NOTHING);
  return html(
    "time",
    { datetime: new Date(time).toISOString(), title: `${stamp(time)} ${zone()}` },
    relative(time),
  );
}

export const exactly = (time) =>
  time && [
    html("time", {}, stamp(time)),
    " ",
    html("span", { class: "muted unbroken" }, relative(time)),
  ];

export const heading = (title, summary, ...actions) =>
  html(
    "div",
    { class: "heading" },
    html("div", {}, html("h1", {}, title), summary && html("p", {}, summary)),
    html("div", { class: "actions" }, actions),
  );

export const card = (title, content, aside) =>
  html(
    "section",
    { class: "card", "data-key": title, "aria-label": title },
    html("header", {}, html("h2", {}, title), aside),
    content,
  );

export const columns = (...cards) => html("div", { class: "columns" }, cards);

export const tile = (label, value, note, tone = "plain") =>
  html(
    "div",
    { class: `tile ${tone}` },
    html("dt", {}, label),
    html("dd", {}, value, subline(note)),
  );

export const tiles = (...all) => html("dl", { class: "tiles" }, all);

// `pairs` maps labels to values. Those without a value are left out.
export const facts = (pairs) =>
  html(
    "dl",
    { class: "facts" },
    Object.entries(pairs)
      .filter(([, value]) => value != null && value !== false)
      .map(([label, value]) => [html("dt", {}, label), html("dd", {}, value)]),
  );

// A column is [title, cell(row), class]. On a narrow screen each row becomes a labelled block.
export function table(rows, key, layout, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  const labelOf = (title) => (typeof title === "string" ? title : "");
  const head = layout.map(([title, , kind]) => html("th", { scope: "col", class: kind }, title));
  const body = rows.map((row, index) =>
    html(
      "tr",
      { "data-key": key(row, index) },
      layout.map(([title, cell, kind]) =>
        html("td", { class: kind, "data-label": labelOf(title) }, html("div", {}, cell(row))),
      ),
    ),
  );
  return html(
    "div",
    { class: "scroll" },
    html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body)),
  );
}

export function block(text, label) {
  const cut = text.length - MAX_CHARACTERS;
  return [
    html("pre", { tabindex: 0, role: "group", "aria-label": label }, text.slice(0, MAX_CHARACTERS)),
    cut > 0 && empty(`${count(cut)} more characters are not shown. The JSON API has them all.`),
  ];
}

export const json = (value, label) => block(JSON.stringify(value, null, 2), label);

export const field = (label, attributes) =>
  html(
    "label",
    {},
    html("span", {}, label),
    html("input", { autocomplete: "off", spellcheck: "false", ...attributes }),
  );

// Text fields, by parameter name, that narrow a page. `kept` are the parameters that stay as they are.
export function filters(page, params, labels, kept = {}) {
  const names = Object.keys(labels);
  function onsubmit(event) {
    event.preventDefault();
    const typed = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
    go(page, { ...kept, ...Object.fromEntries(typed) });
  }
  return html(
    "form",
    { class: "filters", role: "search", onsubmit },
    names.map((name) => field(labels[name], { name, type: "search", value: params[name] })),
    html("button", {}, "Filter"),
    names.some((name) => params[name]) && link(page, kept, "Clear"),
  );
}

// `choices` are [content, address, whether it is the current one].
export const tabs = (label, choices) =>
  html(
    "nav",
    { class: "tabs", "aria-label": label },
    choices.map(([content, address, isCurrent]) =>
      html("a", { href: address, "aria-current": isCurrent && "true" }, content),
    ),
  );

export function pager(page, params, cursor, onward = "Next page") {
  if (!cursor && !params.cursor) return null;
  return html(
    "nav",
    { class: "pager", "aria-label": "Paging" },
    params.cursor &&
      html(
        "a",
        { "data-key": "first", href: href(page, { ...params, cursor: null }) },
        "First page",
      ),
    cursor && html("a", { "data-key": "next", href: href(page, { ...params, cursor }) }, onward),
  );
}

export function progressBar({ done, total }) {
  const bar = html("progress", {
    "aria-label": "Progress",
    value: total ? done : null,
    max: total,
  });
  return html("span", { class: "progress" }, bar, total ? `${done} of ${total}` : `${done}`);
}
