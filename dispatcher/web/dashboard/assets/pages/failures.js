// Failures, grouped by task and error.

import { get } from "../api.js";
import { actButton } from "../dialogs.js";
import { html } from "../dom.js";
import { count, plural } from "../format.js";
import { actionFor, mendMatching } from "../mending.js";
import { href } from "../routes.js";
import { card, empty, errorText, heading, link, muted, table, tabs, when } from "../widgets.js";

const MOST_READ = 5000;
const LONGEST_COUNT_MS = 120_000;
const MOST_GROUPS = 200;
const KINDS = new Map([
  ["failed", "They have used up their retries, or were not to be retried."],
  ["retrying", "Their last attempt failed, and they will be tried again."],
  ["lost", "At-most-once runs that lost their worker. They may or may not have executed."],
]);

export const totalOf = (kind, status) =>
  kind === "retrying" ? status.retrying : status.runs[kind];

// Each group gains its `status`.
export async function loadFailures(kind, status, { task, most = MOST_READ } = {}) {
  if (!totalOf(kind, status)) return { tasks: {}, groups: [], complete: true };
  const patience = most ? null : AbortSignal.timeout(LONGEST_COUNT_MS);
  const found = await get("v1/failures", { status: kind, task, most }, patience);
  return { ...found, groups: found.groups.map((group) => ({ ...group, status: kind })) };
}

// With no status given, the first that has any runs is shown, and stays.
export async function load({ status: asked, task, all }, { status, state }) {
  const kinds = [...KINDS.keys()];
  state.kind ??= KINDS.has(asked) ? asked : kinds.find((each) => totalOf(each, status));
  const kind = state.kind ?? kinds[0];
  return { kind, ...(await loadFailures(kind, status, { task, most: all ? null : MOST_READ })) };
}

export function render({ kind, tasks, groups, complete, looked_at }, { params, status }) {
  const choices = [...KINDS.keys()].map((each) => [
    [each, " ", muted(count(totalOf(each, status)))],
    href("failures", { status: each }),
    each === kind,
  ]);
  const here = { ...params, status: kind };
  const counts = Object.entries(tasks).sort(([, a], [, b]) => b - a);
  const nothing = `No ${kind} runs${params.task ? ` of ${params.task}` : ""} are on record.`;
  return [
    heading("Failures", KINDS.get(kind), tabs("Status", choices)),
    !complete &&
      html(
        "p",
        { class: "callout warn" },
        `These are counted among the newest ${plural(looked_at, "run")} only. `,
        link("failures", { ...here, all: 1 }, "Count them all"),
      ),
    (counts.length > 1 || params.task) &&
      tabs("Task", [
        ["All tasks", href("failures", { ...here, task: null }), !params.task],
        ...counts.map(([task, number]) => [
          [task, " ", muted(count(number))],
          href("failures", { ...here, task }),
          task === params.task,
        ]),
      ]),
    card("By task and error", [
      groupTable(groups.slice(0, MOST_GROUPS), nothing),
      groups.length > MOST_GROUPS &&
        empty(`${count(groups.length - MOST_GROUPS)} smaller groups are not shown. Choose a task.`),
    ]),
  ];
}

function mendGroupButton({ status, task, cause, error }) {
  const { verb } = actionFor(status);
  const mend = () => mendMatching({ status, task, cause }, { Task: task, "Error like": error });
  return actButton(`${verb} these`, `${verb} these ${status} runs of ${task}`, mend);
}

export const groupTable = (groups, whenEmpty) =>
  table(
    groups,
    (group) => `${group.status} ${group.task} ${group.cause}`,
    [
      ["Task", (group) => html("strong", {}, group.task), "main"],
      [
        "Latest error",
        (group) => link("run", { id: group.run_id }, errorText(group.error)),
        "wide widest",
      ],
      [
        "Runs",
        ({ status, task, cause, count: number }) =>
          link("runs", { status, task, cause }, `${count(number)} ${status}`),
        "number",
      ],
      ["First", (group) => when(group.first_at), "number"],
      ["Last", (group) => when(group.last_at), "number"],
      ["Actions", mendGroupButton, "buttons"],
    ],
    whenEmpty,
  );
