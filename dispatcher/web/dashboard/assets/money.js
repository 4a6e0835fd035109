// The ledger and the budgets, as tables.

import { html } from "./dom.js";
import { count, duration, money, percent, plural, readDuration, sum } from "./format.js";
import { badge, card, link, muted, subline, table, when } from "./widgets.js";

const SUMMED = [
  ...["wakes", "calls", "unknown_calls", "relative_cost", "cost"],
  ...["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"],
];

const promptTokens = (row) =>
  row.input_tokens == null
    ? null
    : row.input_tokens + row.cache_read_tokens + row.cache_write_tokens;

// A sum of nothing but unknowns is unknown, not zero.
function totalOf(rows) {
  const known = (name) => rows.filter((row) => row[name] != null);
  const added = (name) => (known(name).length ? sum(known(name), (row) => row[name]) : null);
  const total = Object.fromEntries(SUMMED.map((name) => [name, added(name)]));
  return {
    ...total,
    category: "Total",
    cache_hit_rate: promptTokens(total) ? total.cache_read_tokens / promptTokens(total) : null,
    currency: rows.find((row) => row.currency)?.currency,
    unpriced_models: [...new Set(rows.flatMap((row) => row.unpriced_models))],
  };
}

const owner = ({ schedule, task }, page) =>
  schedule ? link(page, { id: schedule }, schedule) : task && link("runs", { task }, task);

export function ledgerTable(rows, showsAll, whenEmpty) {
  const total = totalOf(rows);
  const isPartial = total.cost != null && total.unpriced_models.length + total.unknown_calls > 0;
  const decimals = rows.some((row) => row.cost > 0 && row.cost < 0.1) ? 4 : 2;
  const cost = (row) => [
    row === total && isPartial && "at least ",
    money(row.cost, row.currency, decimals),
  ];
  const layout = [
    showsAll && ["Schedule or task", (row) => owner(row, "cadence"), "main"],
    ["Kind of wake", (row) => row.category, showsAll ? "tight" : "main"],
    ["Wakes", (row) => count(row.wakes), "number"],
    ["Model calls", (row) => count(row.calls), "number"],
    ["Prompt tokens", (row) => count(promptTokens(row)), "number"],
    ["Output tokens", (row) => count(row.output_tokens), "number"],
    ["Cache hits", (row) => percent(row.cache_hit_rate), "number"],
    ["As uncached tokens", (row) => count(row.relative_cost), "number"],
    ["Money", cost, "number"],
  ];
  const notes = [
    total.unpriced_models.length > 0 &&
      `There is no price for ${total.unpriced_models.join(", ")}: give the app prices=.`,
    total.unknown_calls > 0 &&
      `${plural(total.unknown_calls, "call")} reported no usage, and no figure has them.`,
    total.cost != null && !total.currency && "Money is in the currency of the app's prices.",
  ].filter(Boolean);
  return [
    table(rows, (row) => `${row.schedule} ${row.task} ${row.category}`, layout, whenEmpty, total),
    notes.length > 0 && html("div", { class: "subline note" }, notes.join(" ")),
  ];
}

function use({ budget, used, uncounted_calls }) {
  const [limit, show] = budget.tokens ? [budget.tokens, count] : [budget.amount, money];
  const text = `${show(used)} of ${show(limit)}${budget.tokens ? " tokens" : ""}`;
  const bar = html("progress", { "aria-label": "Used", value: used, max: limit });
  return [
    html("span", { class: "progress" }, bar, text),
    uncounted_calls > 0 && subline(`without ${plural(uncounted_calls, "call")} of unknown cost`),
  ];
}

const room = ({ spent_until }) =>
  spent_until ? [badge("spent"), subline("room again ", when(spent_until))] : muted("has room");

export const budgetsCard = (budgets) =>
  budgets.length > 0 &&
  card(
    "Budgets",
    table(budgets, (row) => `${row.schedule} ${row.task}`, [
      [
        "Of",
        (row) => [owner(row, "schedule"), subline(row.schedule ? "schedule" : "task")],
        "main",
      ],
      ["Used", use],
      ["In any", (row) => duration(readDuration(row.budget.per)), "tight"],
      ["State", room],
      ["Runs held back", (row) => count(row.waiting), "number"],
    ]),
  );
