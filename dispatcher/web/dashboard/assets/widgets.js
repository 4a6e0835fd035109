// The pieces that pages are made of.

import { mayAct } from "./api.js";
import { html } from "./dom.js";
import { count, NOTHING, relative, stamp } from "./format.js";
import { field } from "./forms.js";
import { current, go, href } from "./routes.js";

const MAX_CHARACTERS = 100_000;
const ACTING = ["buttons", "check"];
const TONES = {
  good: ["succeeded", "active", "alive", "warm"],
  info: ["running"],
  warn: ["paused", "skipped", "late", "retrying", "stopping"],
  bad: ["failed", "lost", "broken", "dead", "no worker", "costly", "spent"],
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

export const callout = (tone, ...text) => html("p", { class: `callout ${tone}` }, text);
export const errorText = (text) => text && html("div", { class: "error clamp" }, text);

// A link to a form, which looks like the button that it is to the reader.
export const formLink = (page, params, text, label) =>
  mayAct() && html("a", { class: "button", href: href(page, params), "aria-label": label }, text);

export function when(time) {
  if (!time) return muted(NOTHING);
  return html(
    "time",
    { datetime: new Date(time).toISOString(), title: stamp(time) },
    relative(time),
  );
}

export const exactly = (time, zone) =>
  time && [
    html("time", {}, stamp(time, zone)),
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

// A column is [title, cell(row), class], or false to leave it out. A `total` is a last row in bold.
// On a narrow screen each row becomes a labelled block.
export function table(rows, key, columns, whenEmpty, total) {
  const layout = columns.filter((column) => column && (mayAct() || !ACTING.includes(column[2])));
  const head = layout.map(([title, , kind]) => html("th", { scope: "col", class: kind }, title));
  const line = (row, name) =>
    html(
      "tr",
      { "data-key": name },
      layout.map(([title, cell, kind]) =>
        html("td", { class: kind, "data-label": title }, html("div", {}, cell(row))),
      ),
    );
  const body = rows.map((row, index) => line(row, key(row, index)));
  const parts = [
    html("thead", {}, html("tr", {}, head)),
    html("tbody", {}, body),
    total && html("tfoot", {}, line(total)),
  ];
  return html(
    "div",
    { class: "list", "data-key": "list" },
    rows.length ? html("table", {}, parts) : empty(whenEmpty),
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

export const typedIn = (form) =>
  Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));

// Text fields that narrow a page: by parameter name, a label and perhaps an example. `kept` names the
// parameters that stay as they are.
export function filters(page, params, labels, kept = [], verb = "Filter") {
  const names = Object.keys(labels);
  const keptOf = (all) => Object.fromEntries(kept.map((name) => [name, all[name]]));
  function onsubmit(event) {
    event.preventDefault();
    // The address may be newer than this form, while a tab that was just chosen loads.
    go(page, { ...keptOf(current().params), ...typedIn(event.target) });
  }
  function onclick(event) {
    for (const input of event.target.closest("form").querySelectorAll("input")) input.value = "";
  }
  return html(
    "form",
    { class: "filters", role: "search", onsubmit },
    names.map((name) => {
      const [label, placeholder] = [labels[name]].flat();
      return field(label, { name, type: "search", value: params[name], placeholder });
    }),
    html("button", {}, verb),
    names.some((name) => params[name]) &&
      html("a", { href: href(page, keptOf(params)), onclick }, "Clear"),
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

// A cursor leads only onward, so the tab remembers from which address each page was reached.
export function pager(page, params, cursor, onward = "Next page") {
  if (!cursor && !params.cursor) return null;
  const [here, first, next] = [params.cursor, null, cursor].map((each) =>
    href(page, { ...params, cursor: each }),
  );
  const previous = params.cursor && sessionStorage.getItem(`dispatcher.before ${here}`);
  const onclick = () => sessionStorage.setItem(`dispatcher.before ${next}`, here);
  return html(
    "nav",
    { class: "pager", "aria-label": "Paging" },
    params.cursor && html("a", { "data-key": "first", href: first }, "First page"),
    previous && html("a", { "data-key": "previous", href: previous }, "Previous page"),
    cursor && html("a", { "data-key": "next", href: next, onclick }, onward),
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
