// The first page: what is wrong, and then how the fleet is doing.

import { lateness, throughput } from "../activity.js";
import { get } from "../api.js";
import { approvalsList } from "../approvals.js";
import { legend, timeScale } from "../charts.js";
import { html } from "../dom.js";
import { count, duration, millis, plural, sum } from "../format.js";
import { href } from "../routes.js";
import { eventDetails, eventName } from "../timeline.js";
import {
  badge,
  card,
  code,
  columns,
  heading,
  link,
  progressBar,
  scheduleLink,
  subline,
  table,
  tabs,
  tile,
  tiles,
  when,
} from "../widgets.js";
import { groupTable, loadFailures } from "./failures.js";
import { largestFirst, taskTable, waited } from "./queues.js";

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
const MOST_ROWS = 8;
const TONES = { warning: "warn", problem: "bad" };
const WAITS = { sleep: "asleep", answer: "for an answer", children: "for children" };

// Under load, retention removes successes within minutes. What this tab has seen, it keeps.
let seen = new Map();

export async function load(params, { status }) {
  const window = WINDOWS.has(params.window) ? params.window : "5m";
  const [health, { spans, step_ms: step }, audit, approvals, ...failures] = await Promise.all([
    get("v1/health"),
    get("dashboard/api/activity", { seconds: WINDOWS.get(window) }),
    get("v1/audit", { limit: 300 }),
    status.waits.answer ? get("v1/approvals") : { items: [] },
    ...["failed", "retrying", "lost"].map((kind) => loadFailures(kind, status)),
  ]);
  const key = (span) => `${step} ${span.start}`;
  seen = new Map(
    spans.map((span) => [key(span), span.is_complete ? span : (seen.get(key(span)) ?? span)]),
  );
  const events = audit.items
    .filter((event) => !ROUTINE.includes(event.event))
    .slice(-5)
    .reverse();
  return { window, step, spans: [...seen.values()], health, approvals, failures, events };
}

export function render(data, { status }) {
  const { window, spans } = data;
  const workers = status.workers.filter((worker) => worker.alive);
  const queues = status.queues.toSorted(largestFirst);
  const [slowest] = queues.toSorted((a, b) => waited(b) - waited(a));
  const busy = sum(workers, (worker) => worker.running);
  const slots = sum(workers, (worker) => worker.concurrency);
  const longest = slowest ? waited(slowest) : 0;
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
    attention(data.health),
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
      tile("Due now", count(sum(queues, (queue) => queue.due)), waitingNote(status)),
      tile(
        "Longest wait",
        duration(longest || null),
        longest ? slowest.task : status.pauses.length ? "outside what is paused" : "nothing is due",
      ),
      tile(
        "Succeeded",
        count(succeeded) + (spans[0].is_complete ? "" : "+"),
        `in the last ${window}`,
      ),
      tile(
        "Failed",
        count(failed + lost),
        `in the last ${window}${status.retrying ? `; ${count(status.retrying)} retrying` : ""}`,
        failed + lost ? "bad" : status.retrying ? "warn" : "plain",
      ),
    ),
    failuresCard(data.failures),
    data.approvals.items.length > 0 && approvalsList(data.approvals),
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
        taskTable(queues.slice(0, MOST_ROWS), status, "No run is waiting."),
        link(
          "queues",
          {},
          queues.length > MOST_ROWS ? `All ${count(queues.length)}` : "All queues",
        ),
      ),
      card("Workers", workerTable(status.workers)),
    ),
    card("Latest events", eventTable(data.events)),
  ];
}

// The server's judgement, which is that of `status` and `doctor`. The page adds none of its own.
function attention({ verdict, findings }) {
  // Commands in its sentences stand between backticks.
  const prose = (text) => text.split("`").map((part, i) => (i % 2 ? code(part) : part));
  const item = ({ check, verdict, detail, mend, see }) =>
    html(
      "li",
      { class: `callout ${TONES[verdict]}`, "data-key": check },
      prose(detail),
      see && [" ", html("a", { href: `#/${see}`, "aria-label": `Show ${check}` }, "Show")],
      mend && subline(prose(mend)),
    );
  return html(
    "ul",
    { class: "attention", "aria-label": "Needs attention" },
    verdict === "ok"
      ? html("li", { class: "callout good" }, "Nothing needs attention.")
      : findings.filter((finding) => finding.verdict !== "ok").map(item),
  );
}

function waitingNote({ runs, waits }) {
  const durable = Object.entries(waits)
    .filter(([, number]) => number)
    .map(([kind, number]) => `${count(number)} ${WAITS[kind] ?? kind}`);
  return `of ${count(runs.waiting)} waiting${durable.length ? `: ${durable.join(", ")}` : ""}`;
}

// Each task's largest group comes before any task's second, so that no task hides another.
function failuresCard(failures) {
  const groups = failures.flatMap((each) => each.groups).sort((a, b) => b.count - a.count);
  const firsts = [...Map.groupBy(groups, (group) => group.task).values()].map(([first]) => first);
  const shown = new Set([...new Set([...firsts, ...groups])].slice(0, MOST_ROWS));
  const isCounted = failures.every((each) => each.complete);
  const rest = groups.length > MOST_ROWS ? `All ${count(groups.length)} groups` : "All failures";
  return (
    groups.length > 0 &&
    card(
      "Failures",
      groupTable(groups.filter((group) => shown.has(group))),
      link("failures", {}, isCounted ? rest : "Only the newest are counted here. All failures"),
    )
  );
}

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

const eventTable = (events) =>
  table(
    events,
    (event) => `${event.ts} ${event.event}`,
    [
      ["Event", (event) => [eventName(event), subline(scheduleLink(event.schedule))], "main"],
      ["Details", (event) => html("div", { class: "clamp" }, eventDetails(event)), "wide widest"],
      ["When", (event) => when(event.ts), "number"],
    ],
    "Nothing but routine lately.",
  );
