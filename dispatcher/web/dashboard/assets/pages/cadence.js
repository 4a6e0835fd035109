// A self-paced loop's sleeps beside the cache's lifetime, and what its wakes cost.

import { get } from "../api.js";
import {
  at,
  box,
  dot,
  durationLogScale,
  legend,
  line,
  plot,
  segment,
  timeScale,
  tip,
} from "../charts.js";
import { html, svg } from "../dom.js";
import { count, duration, millis, NOTHING, now, percent, plural, stamp } from "../format.js";
import { href } from "../routes.js";
import { pauseButton, wakeButton } from "../steering.js";
import {
  badge,
  card,
  code,
  empty,
  filters,
  heading,
  link,
  muted,
  scheduleLink,
  table,
  tabs,
  tile,
  tiles,
  toneOf,
} from "../widgets.js";
import { nextRun } from "./schedules.js";

const COSTLY_FROM = 0.8;
const COSTLY_TO = 2;
const PERIODS = ["1h", "24h", "7d", "30d"];
const [MOST_TABS, MOST_PAYERS, WAKES_LISTED] = [12, 100, 12];

export async function load({ id, since = "24h", scope }) {
  const { ids, payers } = await get("dashboard/api/loops");
  id ??= ids[0];
  const canShowAll = payers <= MOST_PAYERS;
  const showsAll = canShowAll && (!id || scope === "all");
  const [loop, ledger] = await Promise.all([
    id && get("dashboard/api/schedule", { id }),
    (id || showsAll) && get("v1/ledger", { schedule: showsAll ? null : id, since }),
  ]);
  return { ids, loop, since, canShowAll, showsAll, rows: ledger ? ledger.items : [] };
}

const outlook = (wake) => (wake.costly ? "costly" : wake.cache_warm ? "warm" : "cold");

export function render(data, { params }) {
  const { ids, loop } = data;
  const shown = [...new Set([...ids.slice(0, MOST_TABS), loop?.id])].filter(Boolean);
  return [
    heading("Cadence", "How long each loop sleeps, why, and what that costs in prompt tokens."),
    html(
      "div",
      { class: "toolbar" },
      shown.length
        ? tabs(
            "Loops",
            shown.map((id) => [id, href("cadence", { ...params, id }), id === loop.id]),
          )
        : html("div"),
      filters("cadence", params, { id: "Schedule id" }),
    ),
    loop?.cache_ttl_seconds
      ? wakeCards(loop, ledgerCard(data, params))
      : [noLoop(loop), ledgerCard(data, params)],
  ];
}

const noLoop = (schedule) =>
  card(
    "Wakes",
    schedule
      ? empty(scheduleLink(schedule.id), " is not self-paced, so it picks no wakes.")
      : empty("No self-paced schedules. Declare one with ", code("cadence=Cadence()"), "."),
  );

function wakeCards(loop, ledger) {
  const ttl = loop.cache_ttl_seconds * 1000;
  const wakes = loop.events.filter((event) => event.event === "wakeup_scheduled");
  const number = (kind) => wakes.filter((wake) => outlook(wake) === kind).length;
  const ofThem = `of the last ${plural(wakes.length, "wake")}`;
  return [
    tiles(
      tile("Next wake", loop.status === "active" ? nextRun(loop) : loop.status, loop.next_reason),
      tile(
        "Cache lifetime",
        duration(ttl),
        `costly from ${duration(COSTLY_FROM * ttl)} to ${duration(COSTLY_TO * ttl)}`,
      ),
      tile(
        "Cache still warm",
        percent(wakes.length ? number("warm") / wakes.length : null),
        ofThem,
      ),
      tile(
        "In the costly zone",
        count(number("costly")),
        ofThem,
        number("costly") ? "bad" : "plain",
      ),
      tile("Idle streak", count(loop.consecutive_idle), "idle runs in a row"),
    ),
    card(
      "Sleep before each wake",
      chart(wakes, ttl),
      legend({ "cache warm": "good", "cache cold": "plain", costly: "bad" }),
    ),
    ledger,
    card(
      "Latest decisions",
      table(
        wakes.slice(-WAKES_LISTED).reverse(),
        (wake) => wake.ts,
        [
          ["Decided", (wake) => stamp(wake.ts), "tight"],
          ["Sleep", (wake) => duration(wake.delay_seconds * 1000), "number"],
          ["Cache", (wake) => badge(outlook(wake)), "tight"],
          ["Reason", (wake) => wake.reason],
        ],
        "The loop has not finished a run yet.",
      ),
      html(
        "div",
        { class: "actions" },
        link("schedule", { id: loop.id }, "All events"),
        pauseButton(loop),
        wakeButton(loop),
      ),
    ),
  ];
}

function chart(wakes, ttl) {
  const delays = wakes.map((wake) => wake.delay_seconds * 1000);
  const y = durationLogScale(
    Math.max(1, Math.min(ttl / 5, ...delays) / 1.5),
    Math.max(ttl * 4, ...delays) * 1.4,
    duration,
  );
  const span = Math.max(60_000, wakes.length && now() - millis(wakes[0].ts));
  const x = timeScale(now() - span * 1.02, now() + span * 0.02);
  const points = wakes.map((wake, i) => [x(millis(wake.ts)), y(delays[i])]);
  const label = (ms, dy, text) =>
    svg("text", { x: "100%", dx: -6, y: at(y(ms)), dy, class: "toned bad" }, text);
  return plot(
    {
      x,
      y,
      kind: "tall",
      summary: `The sleeps before ${plural(wakes.length, "wake")}, beside a cache lifetime of ${duration(ttl)}`,
    },
    [
      box(0, 1, y(COSTLY_TO * ttl), y(COSTLY_FROM * ttl), "zone bad"),
      segment(0, y(ttl), 1, y(ttl), "rule bad"),
    ],
    line(points, "trace faint"),
    [label(COSTLY_TO * ttl, 13, "costly zone"), label(ttl, -4, "cache lifetime")],
    wakes.map((wake, i) =>
      dot(
        ...points[i],
        4.5,
        `mark edged ${toneOf(outlook(wake))}`,
        tip(`${stamp(wake.ts)}: sleep ${duration(delays[i])}\n${wake.reason}`),
      ),
    ),
  );
}

function ledgerCard({ rows, loop, since, canShowAll, showsAll }, params) {
  const choice = (title, change, isCurrent) => [
    title,
    href("cadence", { ...params, ...change }),
    isCurrent,
  ];
  const money = ({ cost }) =>
    cost?.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 4 }) ?? NOTHING;
  const layout = [
    showsAll && [
      "Schedule or task",
      (row) => (row.schedule ? link("cadence", { id: row.schedule }, row.schedule) : row.task),
      "main",
    ],
    ["Kind of wake", (row) => row.category, showsAll ? "tight" : "main"],
    ["Wakes", (row) => count(row.wakes), "number"],
    [
      "Model calls",
      (row) => [
        count(row.calls),
        row.unknown_calls > 0 && muted(` (${count(row.unknown_calls)} without usage)`),
      ],
      "number",
    ],
    ["Mean tokens", (row) => count(row.mean_tokens), "number"],
    ["Cache hits", (row) => percent(row.cache_hit_rate), "number"],
    ["Cost in uncached tokens", (row) => count(row.relative_cost), "number"],
    rows.some((row) => row.cost != null) && ["Money", money, "number"],
  ].filter(Boolean);
  const nothing =
    loop || showsAll
      ? `No usage was recorded in the last ${since}.`
      : "The ledger is large. Enter a schedule's id to see its part.";
  return card(
    "Ledger",
    table(rows, (row) => `${row.schedule} ${row.task} ${row.category}`, layout, nothing),
    html(
      "div",
      { class: "actions" },
      loop &&
        canShowAll &&
        tabs("Whose usage", [
          choice("This schedule", { scope: null }, !showsAll),
          choice("Everything", { scope: "all" }, showsAll),
        ]),
      tabs(
        "Period",
        PERIODS.map((period) => choice(period, { since: period }, period === since)),
      ),
    ),
  );
}
