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
import { count, duration, millis, now, percent, plural, stamp } from "../format.js";
import { budgetsCard, ledgerTable } from "../money.js";
import { href } from "../routes.js";
import { pauseButton, wakeButton } from "../steering.js";
import {
  badge,
  card,
  code,
  columns,
  empty,
  filters,
  heading,
  link,
  scheduleLink,
  subline,
  table,
  tabs,
  tile,
  tiles,
  toneOf,
} from "../widgets.js";
import { historyNote, notes, remindersCard, watchCard } from "./schedule.js";
import { nextRun } from "./schedules.js";

const COSTLY_FROM = 0.8;
const COSTLY_TO = 2;
const ENDED_BY = {
  timer: "its own timer",
  "keep-warm": "a keep-warm wake",
  watch: "its watch",
  wake: "a wake",
  trigger: "a trigger",
};
const PERIODS = ["1h", "24h", "7d", "30d"];
const [MOST_TABS, MOST_PAYERS, SLEEPS_LISTED] = [12, 100, 12];

export async function load({ id, since = "24h", scope }) {
  const { ids, payers } = await get("dashboard/api/loops");
  id ??= ids[0];
  const canShowAll = payers <= MOST_PAYERS;
  const showsAll = canShowAll && (!id || scope === "all");
  const [budgets, loop, ledger] = await Promise.all([
    get("dashboard/api/budgets"),
    id && get("dashboard/api/schedule", { id }),
    (id || showsAll) && get("v1/ledger", { schedule: showsAll ? null : id, since }),
  ]);
  const isOwn = (each) => loop && (each.schedule === id || each.task === loop.task);
  return {
    ...{ ids, loop, since, canShowAll, showsAll },
    rows: ledger ? ledger.items : [],
    budgets: [...(loop?.budgets ?? []), ...budgets.filter((each) => !isOwn(each))],
  };
}

export function render(data, { params, status }) {
  const { ids, loop } = data;
  const isLoop = loop?.cache_ttl_seconds > 0;
  const spending = [ledgerCard(data, params), budgetsCard(data.budgets)];
  const shown = [...new Set([...ids.slice(0, MOST_TABS), loop?.id])].filter(Boolean);
  return [
    heading(
      "Cadence",
      "How long each loop slept, what woke it, and what that cost.",
      isLoop && [pauseButton(loop), wakeButton(loop, status)],
    ),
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
    isLoop ? [notes(loop, status), sleepCards(loop, spending)] : [noLoop(loop), spending],
  ];
}

const noLoop = (schedule) =>
  card(
    "Sleeps",
    schedule
      ? empty(scheduleLink(schedule.id), " is not self-paced, so it picks no wakes.")
      : empty("No self-paced schedules. Declare one with ", code("cadence=Cadence()"), "."),
  );

const endOf = (sleep) => millis(sleep.started_at) + sleep.seconds * 1000;

function reasonOf({ reasons, ended_by, planned_for }) {
  if (!reasons.length) return ended_by === "trigger" ? "" : planned_for;
  return (
    reasons[0] + (reasons.length > 1 ? `, and ${plural(reasons.length - 1, "other wake")}` : "")
  );
}

function sleepCards(loop, spending) {
  const { sleeps } = loop;
  const ttl = loop.cache_ttl_seconds * 1000;
  const number = (kind) => sleeps.filter((sleep) => sleep.cache === kind).length;
  const ofThem = `of the last ${plural(sleeps.length, "sleep")}`;
  const costly = number("costly");
  const zone = `costly from ${duration(COSTLY_FROM * ttl)} to ${duration(COSTLY_TO * ttl)}`;
  return [
    tiles(
      tile("Next wake", loop.status === "active" ? nextRun(loop) : loop.status, loop.next_reason),
      tile("Cache lifetime", duration(ttl), zone),
      tile(
        "Woke to a warm cache",
        percent(sleeps.length ? number("warm") / sleeps.length : null),
        ofThem,
      ),
      tile("Just missed the cache", count(costly), ofThem, costly ? "bad" : "plain"),
      tile("Idle streak", count(loop.consecutive_idle), "idle runs in a row"),
    ),
    card(
      "Sleep before each wake",
      [chart(sleeps, ttl), historyNote(loop)],
      legend({ "cache warm": "good", "cache cold": "plain", costly: "bad" }),
    ),
    (loop.watch || loop.reminders.length > 0) && columns(watchCard(loop), remindersCard(loop)),
    spending,
    card(
      "Latest sleeps",
      table(
        sleeps.slice(-SLEEPS_LISTED).reverse(),
        (sleep) => sleep.run_id,
        [
          ["Woke", (sleep) => link("run", { id: sleep.run_id }, stamp(endOf(sleep))), "tight"],
          ["Slept", (sleep) => duration(sleep.seconds * 1000), "number"],
          ["Planned", (sleep) => duration(sleep.planned_seconds * 1000), "number"],
          ["Cache", (sleep) => badge(sleep.cache), "tight"],
          ["Ended by", (sleep) => [ENDED_BY[sleep.ended_by], subline(reasonOf(sleep))]],
        ],
        "No sleep has ended yet.",
      ),
      link("schedule", { id: loop.id }, "All events"),
    ),
  ];
}

function chart(sleeps, ttl) {
  // The scale has no zero, and a second stands for anything shorter.
  const delays = sleeps.map((sleep) => Math.max(sleep.seconds * 1000, Math.min(1000, ttl / 5)));
  const y = durationLogScale(
    Math.max(1, Math.min(ttl / 5, ...delays) / 1.5),
    Math.max(ttl * 4, ...delays) * 1.4,
    duration,
  );
  const span = Math.max(60_000, sleeps.length && now() - endOf(sleeps[0]));
  const x = timeScale(now() - span * 1.02, now() + span * 0.02);
  const points = sleeps.map((sleep, i) => [x(endOf(sleep)), y(delays[i])]);
  const label = (ms, dy, text) =>
    svg("text", { x: "100%", dx: -6, y: at(y(ms)), dy, class: "toned bad" }, text);
  return plot(
    {
      x,
      y,
      kind: "tall",
      summary: `${plural(sleeps.length, "sleep")}, beside a cache lifetime of ${duration(ttl)}`,
    },
    [
      box(0, 1, y(COSTLY_TO * ttl), y(COSTLY_FROM * ttl), "zone bad"),
      segment(0, y(ttl), 1, y(ttl), "rule bad"),
    ],
    line(points, "trace faint"),
    [label(COSTLY_TO * ttl, 13, "costly zone"), label(ttl, -4, "cache lifetime")],
    sleeps.map((sleep, i) =>
      dot(
        ...points[i],
        4.5,
        `mark edged ${toneOf(sleep.cache)}`,
        tip(
          `${stamp(endOf(sleep))}: slept ${duration(sleep.seconds * 1000)} until ${ENDED_BY[sleep.ended_by]}\n${reasonOf(sleep)}`,
        ),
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
  const nothing =
    loop || showsAll
      ? `No usage was recorded in the last ${since}.`
      : "The ledger is large. Enter a schedule's id to see its part.";
  return card(
    "Ledger",
    ledgerTable(rows, showsAll, nothing),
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
