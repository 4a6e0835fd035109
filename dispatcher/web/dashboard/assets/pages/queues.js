// Every queue and task: what waits in it, and the switch that stops it.

import { get, path, post } from "../api.js";
import { actButton, ask } from "../dialogs.js";
import { html } from "../dom.js";
import { count, duration, millis, now, plural, sum } from "../format.js";
import { field } from "../forms.js";
import {
  badge,
  callout,
  card,
  filters,
  formLink,
  heading,
  link,
  muted,
  subline,
  table,
  when,
} from "../widgets.js";

export const load = async () => ({ declared: await get("dashboard/api/tasks") });

// For how long its oldest due run has waited. Paused work is not late.
export const waited = (row) =>
  row.oldest_due_at && !row.paused ? Math.max(0, now() - millis(row.oldest_due_at)) : 0;

// Runs that are booked for later must not push out a backlog.
export const largestFirst = (a, b) =>
  Math.sign(b.due) - Math.sign(a.due) || b.waiting - a.waiting || waited(b) - waited(a);

const pauseOf = (kind, name, status) => status.pauses.find((pause) => pause[kind] === name);

// A row for each task that is declared or paused, also if nothing of it waits.
function taskRows(declared, status) {
  const queueOf = new Map(Object.entries(declared));
  const names = new Set([...queueOf.keys(), ...status.pauses.map((pause) => pause.task)]);
  for (const row of [...status.queues, { task: null }]) names.delete(row.task);
  const idle = [...names]
    .sort()
    .map((task) => ({ task, queue: queueOf.get(task), waiting: 0, due: 0, has_worker: true }));
  return [...status.queues.toSorted(largestFirst), ...idle];
}

function queueRows(tasks, status) {
  const named = [...tasks, ...status.pauses].map((each) => each.queue);
  return [...new Set([...named, ...status.workers.flatMap((worker) => worker.queues)])]
    .filter(Boolean)
    .map((queue) => {
      const own = tasks.filter((row) => row.queue === queue);
      const serves = (worker) => worker.alive && (worker.queues?.includes(queue) ?? true);
      return {
        queue,
        waiting: sum(own, (row) => row.waiting),
        due: sum(own, (row) => row.due),
        longest: Math.max(0, ...own.map(waited)),
        workers: status.workers.filter(serves).length,
      };
    })
    .sort((a, b) => a.queue.localeCompare(b.queue));
}

export function render({ declared }, { params, status }) {
  const tasks = taskRows(declared, status);
  const text = params.search?.toLowerCase() ?? "";
  const shown = tasks.filter((row) => `${row.task}\n${row.queue}`.toLowerCase().includes(text));
  const taskButtons = ({ task }) => [
    formLink("start", { task }, "Start", `Start a run of ${task}`),
    pauseButton("task", task, status),
  ];
  return [
    heading("Queues", `${plural(status.runs.waiting, "run")} waiting`),
    card(
      "Queues",
      table(
        queueRows(tasks, status),
        (row) => row.queue,
        [
          ["Queue", ({ queue }) => link("runs", { status: "waiting", queue }, queue), "main"],
          ["State", (row) => pauseNote(pauseOf("queue", row.queue, status))],
          ["Workers", (row) => row.workers || badge("no worker"), "number"],
          ["Waiting", (row) => count(row.waiting), "number"],
          ["Due", (row) => count(row.due), "number"],
          ["Longest wait", (row) => duration(row.longest || null), "number"],
          ["Actions", (row) => pauseButton("queue", row.queue, status), "buttons"],
        ],
        "No queues yet. A worker or scheduler declares them when it starts.",
      ),
    ),
    card(
      "Tasks",
      taskTable(shown, status, text ? "No task matches." : "No tasks yet.", taskButtons),
      filters("queues", params, { search: "Task or queue" }),
    ),
  ];
}

const pauseNote = (pause, word = "paused") =>
  pause && [badge(word, "warn"), subline(when(pause.since), pause.reason && `: ${pause.reason}`)];

function stateOf(row, status) {
  const paused = [
    pauseNote(pauseOf("task", row.task, status)),
    pauseNote(pauseOf("queue", row.queue, status), "queue paused"),
  ].filter(Boolean);
  return [
    paused,
    !row.has_worker && badge("no worker"),
    row.unmet_needs?.length > 0 && subline(`needs a worker for ${row.unmet_needs.join(", ")}`),
    !paused.length && row.due > row.ready && subline("some are held back"),
    row.waiting_in_line > 0 &&
      subline(`${count(row.waiting_in_line)} waiting for a turn or a budget`),
  ];
}

export const taskTable = (rows, status, whenEmpty, buttons) =>
  table(
    rows,
    (row) => `${row.queue} ${row.task}`,
    [
      [
        "Task",
        ({ task, queue }) => [
          link("runs", { status: "waiting", task, queue }, task),
          subline(queue),
        ],
        "main",
      ],
      ["State", (row) => stateOf(row, status)],
      ["Waiting", (row) => count(row.waiting), "number"],
      ["Due", (row) => count(row.due), "number"],
      ["Longest wait", (row) => (waited(row) ? duration(waited(row)) : muted("–")), "number"],
      buttons && ["Actions", buttons, "buttons"],
    ],
    whenEmpty,
  );

function pauseButton(kind, name, status) {
  const rows = status.queues.filter((row) => row[kind] === name);
  const [waiting, due] = ["waiting", "due"].map((field) => sum(rows, (row) => row[field]));
  const backlog = `It has ${plural(waiting, "waiting run")}, ${count(due)} of them due.`;
  const send = (action, body) => post(path`v1/${kind}s/${name}/${action}`, body);
  const other = kind === "task" ? "queue" : "task";
  const stillPaused = rows.filter((row) => pauseOf(other, row[other], status));

  function pause() {
    const effect = `No worker starts its runs until it is resumed. Running work ends, enqueues are accepted, and schedules' slots count as missed. ${backlog}`;
    async function act({ reason }) {
      await send("pause", { reason: reason.trim() || null });
      return `Paused the ${kind} ${name}. What is running goes on to its end.`;
    }
    const content = [html("p", {}, effect), field("Reason (optional)", { name: "reason" })];
    return ask(`Pause the ${kind} ${name}?`, content, "Pause", { danger: true, act });
  }

  function resume() {
    const left = stillPaused.map((row) => row[other]).join(", ");
    const content = [
      html("p", {}, `Workers take its runs again at once. ${backlog}`),
      left && callout("warn", `The ${other} ${left} stays paused.`),
    ];
    const act = () => send("resume").then(() => `Resumed the ${kind} ${name}.`);
    return ask(`Resume the ${kind} ${name}?`, content, "Resume", { act });
  }

  const [verb, action] = pauseOf(kind, name, status) ? ["Resume", resume] : ["Pause", pause];
  return actButton(verb, `${verb} the ${kind} ${name}`, action);
}
