// The first page: what is wrong, and then how the fleet is doing.

import { lateness, throughput } from "../activity.js";
import { get } from "../api.js";
import { legend, timeScale } from "../charts.js";
import { html } from "../dom.js";
import { count, duration, millis, now, plural } from "../format.js";
import { href } from "../routes.js";
import { eventDetails, eventName } from "../timeline.js";
import {
  badge,
  card,
  code,
  columns,
  heading,
  link,
  muted,
  progressBar,
  scheduleLink,
  subline,
  table,
  tabs,
  tile,
  tiles,
  when,
} from "../widgets.js";

const WINDOWS = new Map([
  ["5m", 300],
  ["1h", 3600],
  ["24h", 86_400],
]);
const ROUTINE = [
  "dispatched",
  "wakeup_scheduled",
  "followup_scheduled",
  "schedule_created",
  "woken",
];
const LATE_MS = 10_000;
const MOST_ROWS = 12;

// Under load, retention removes successes within minutes. What this tab has seen, it keeps.
let seen = new Map();

export async function load(params) {
  const window = WINDOWS.has(params.window) ? params.window : "5m";
  const [{ spans, step_ms: step }, failures, audit] = await Promise.all([
    get("dashboard/api/activity", { seconds: WINDOWS.get(window) }),
    get("dashboard/api/runs", { status: "failed", limit: 5 }),
    get("v1/audit", { limit: 300 }),
  ]);
  const key = (span) => `${step} ${span.start}`;
  seen = new Map(
    spans.map((span) => [key(span), span.is_complete ? span : (seen.get(key(span)) ?? span)]),
  );
  const events = audit.items
    .filter((event) => !ROUTINE.includes(event.event))
    .slice(-5)
    .reverse();
  return { window, step, spans: [...seen.values()], failures: failures.items, events };
}

const waited = (queue) =>
  queue.due && queue.next_due_at ? Math.max(0, now() - millis(queue.next_due_at)) : 0;
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

export function render(data, { status }) {
  const { window, spans } = data;
  const workers = status.workers.filter((worker) => worker.alive);
  const queues = status.queues.toSorted((a, b) => waited(b) - waited(a) || b.waiting - a.waiting);
  const busy = sum(workers, (worker) => worker.running);
  const slots = sum(workers, (worker) => worker.concurrency);
  const longest = queues.length ? waited(queues[0]) : 0;
  const [succeeded, failed, lost] = ["succeeded", "failed", "lost"].map((name) =>
    sum(spans, (span) => span.counts[name]),
  );
  const x = timeScale(millis(spans[0].start), millis(spans.at(-1).start) + data.step);
  const choices = [...WINDOWS.keys()].map((each) => [
    each,
    href("", { window: each }),
    each === window,
  ]);
  return [
    heading("Overview", null, tabs("Time shown", choices)),
    attention(status, workers, queues, { failed, lost, window }),
    tiles(
      tile(
        "Leader",
        status.leader ? `term ${status.term}` : "none",
        status.leader ?? "no scheduler is running",
        status.leader ? "plain" : "bad",
      ),
      tile(
        "Workers",
        count(workers.length),
        `${count(busy)} of ${plural(slots, "slot")} busy`,
        workers.length ? "plain" : "bad",
      ),
      tile(
        "Due now",
        count(sum(queues, (queue) => queue.due)),
        `of ${count(status.runs.waiting)} waiting`,
      ),
      tile(
        "Longest wait",
        duration(longest || null),
        longest ? queues[0].task : "nothing is overdue",
        longest > LATE_MS ? "warn" : "plain",
      ),
      tile(
        "Succeeded",
        count(succeeded) + (spans[0].is_complete ? "" : "+"),
        `in the last ${window}`,
      ),
      tile(
        "Failed",
        count(failed + lost),
        `in the last ${window}`,
        failed + lost ? "bad" : "plain",
      ),
    ),
    columns(
      card(
        "Throughput",
        throughput(data, x),
        legend({ succeeded: "good", failed: "bad", cancelled: "plain" }),
      ),
      card(
        "Lateness",
        lateness(data, x, longest),
        legend({ median: "accent", worst: "odd", "still waiting": "warn" }),
      ),
    ),
    columns(
      card(
        "Queues",
        queueTable(queues),
        queues.length > MOST_ROWS &&
          muted(`${MOST_ROWS} of ${count(queues.length)}, longest wait first`),
      ),
      card("Workers", workerTable(status.workers)),
    ),
    columns(
      card(
        "Latest failures",
        failureTable(data.failures),
        link("runs", { status: "failed" }, "All failed runs"),
      ),
      card("Latest events", eventTable(data.events)),
    ),
  ];
}

function attention(status, workers, queues, { failed, lost, window }) {
  const behind =
    status.leader && status.planning_due_at ? now() - millis(status.planning_due_at) : 0;
  const waiting = ({ task, queue }, text) => link("runs", { status: "waiting", task, queue }, text);
  const problems = [
    !status.leader && [
      "bad",
      "No scheduler leads, so cron, daily and fixed-rate schedules stop. Start ",
      code("dispatcher scheduler APP"),
      ".",
    ],
    !workers.length && [
      "bad",
      "No worker is alive, so nothing runs. Start ",
      code("dispatcher worker APP"),
      ".",
    ],
    behind > LATE_MS && ["warn", `The leader is ${duration(behind)} behind in planning schedules.`],
    status.broken_schedules > 0 && [
      "bad",
      link("schedules", { among: "broken" }, plural(status.broken_schedules, "schedule")),
      " cannot be planned.",
    ],
    lost > 0 && [
      "bad",
      link("runs", { status: "lost" }, plural(lost, "at-most-once run")),
      ` lost a worker in the last ${window}, and may or may not have executed.`,
    ],
    failed > 0 && [
      "bad",
      link("runs", { status: "failed" }, plural(failed, "run")),
      ` failed in the last ${window}.`,
    ],
    ...queues
      .filter((queue) => workers.length && !queue.has_worker)
      .slice(0, 3)
      .map((queue) => [
        "warn",
        "No worker takes ",
        waiting(queue, queue.task),
        ` from the queue ${queue.queue}: ${count(queue.waiting)} waiting.`,
      ]),
    ...queues
      .filter((queue) => queue.has_worker && waited(queue) > LATE_MS)
      .slice(0, 3)
      .map((queue) => [
        "warn",
        waiting(queue, queue.task),
        ` is ${duration(waited(queue))} late, with ${plural(queue.due, "run")} due.`,
      ]),
  ].filter(Boolean);
  if (!problems.length)
    problems.push(["good", `Nothing is late, and nothing failed in the last ${window}.`]);
  return html(
    "ul",
    { class: "attention", "aria-label": "Needs attention" },
    problems.map(([tone, ...text]) => html("li", { class: `callout ${tone}` }, text)),
  );
}

// What was not due when the queues were read must not look overdue by the time it is drawn.
const nextDue = ({ due, next_due_at: time }) =>
  due || !time ? time : Math.max(millis(time), now());

const queueTable = (queues) =>
  table(
    queues.slice(0, MOST_ROWS),
    (row) => `${row.queue} ${row.task}`,
    [
      [
        "Task",
        ({ task, queue, has_worker }) => [
          link("runs", { status: "waiting", task, queue }, task),
          !has_worker && [" ", badge("no worker")],
        ],
        "main",
      ],
      ["Queue", (row) => row.queue],
      ["Waiting", (row) => count(row.waiting), "number"],
      ["Due", (row) => count(row.due), "number"],
      ["Next due", (row) => when(nextDue(row)), "number"],
    ],
    "No run is waiting.",
  );

const workerTable = (workers) =>
  table(
    workers,
    (row) => `${row.name} ${row.started_at}`,
    [
      [
        "Worker",
        (row) => [
          row.name,
          !row.alive && [" ", badge("dead")],
          subline(row.queues?.join(", ") ?? "all queues"),
        ],
        "main",
      ],
      ["Busy", (row) => progressBar({ done: row.running, total: row.concurrency })],
      ["Started", (row) => when(row.started_at), "number"],
    ],
    "No workers.",
  );

const failureTable = (runs) =>
  table(
    runs,
    (run) => run.id,
    [
      ["Task", (run) => link("run", { id: run.id }, run.task), "main"],
      ["Error", (run) => html("div", { class: "error clamp" }, run.error), "wide"],
      ["Ended", (run) => when(run.ended_at), "number"],
    ],
    "No failed runs are on record.",
  );

const eventTable = (events) =>
  table(
    events,
    (event) => `${event.ts} ${event.event}`,
    [
      ["Event", (event) => [eventName(event), subline(scheduleLink(event.schedule))], "main"],
      ["Details", (event) => html("div", { class: "clamp" }, eventDetails(event)), "wide"],
      ["When", (event) => when(event.ts), "number"],
    ],
    "Nothing but routine lately.",
  );
