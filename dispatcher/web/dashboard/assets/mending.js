// Retrying and cancelling runs: one, those that are selected, or all that match a filter.

import { get, post } from "./api.js";
import { actButton, ask, withProgress } from "./dialogs.js";
import { html } from "./dom.js";
import { count, plural } from "./format.js";
import { callout, facts } from "./widgets.js";

const BATCH = 500;

const RETRY = {
  name: "retry",
  verb: "Retry",
  doing: "Retrying",
  effect:
    "Each starts again under its own id, with fresh retries, in the order of their enqueueing. What it did outside the system may happen again.",
};
const CANCEL = {
  name: "cancel",
  verb: "Cancel",
  doing: "Cancelling",
  effect:
    "A waiting run does not start. A running one is told to stop, and commits nothing. A schedule goes on with its next slot.",
};
const ACTIONS = new Map([
  ...["failed", "lost", "cancelled"].map((status) => [status, RETRY]),
  ...["waiting", "retrying", "running"].map((status) => [status, CANCEL]),
]);

export const actionFor = (status) => ACTIONS.get(status);

// `about` maps labels to what the runs have in common. `risky` of them were never to run twice.
function confirmed(action, number, about, risky) {
  const who = number === 1 ? "This run" : `${count(risky)} of these`;
  const warning = `${who} had started, and ${risky === 1 ? "is" : "are"} at-most-once: the task asks never to be run twice. Find out what took effect before you retry.`;
  const content = [
    facts(about),
    html("p", {}, action.effect),
    action === RETRY && risky > 0 && callout("bad", warning),
  ];
  const verb = `${action.verb} ${plural(number, "run")}`;
  return ask(`${verb}?`, content, verb, { danger: action === CANCEL || risky > 0 });
}

const mayHaveRun = (run) => run.may_have_run || run.status === "lost";

export function mendButton(run) {
  const action = !run.cancel_requested && actionFor(run.status);
  async function mend() {
    const [about, risky] = [{ Task: run.task, Run: run.id }, Number(mayHaveRun(run))];
    if ((action === CANCEL || risky) && !(await confirmed(action, 1, about, risky))) return null;
    return carryOut(action, [run.id]);
  }
  return action && actButton(action.verb, `${action.verb} run ${run.id}`, mend);
}

export async function mendSelected(action, runs) {
  const about = { Runs: "those selected", Tasks: [...new Set(runs.map((x) => x.task))].join(", ") };
  if (!(await confirmed(action, runs.length, about, runs.filter(mayHaveRun).length))) return null;
  const inOrder = runs.toSorted((a, b) => Date.parse(a.enqueued_at) - Date.parse(b.enqueued_at));
  const ids = inOrder.map((run) => run.id);
  return carryOut(action, ids);
}

// The ids are fixed before anything is changed, so a run that fails again is not retried again.
export async function mendMatching(filter, about) {
  const action = actionFor(filter.status);
  const found = await withProgress("Finding the runs", ({ signal }) =>
    get("v1/runs/ids", filter, signal).catch((error) => {
      if (!signal.aborted) throw error;
    }),
  );
  if (!found) return null;
  if (!found.ids.length) return ["No run matches, so nothing was done.", "warn"];
  const scope = { Status: filter.status, Task: "every task", ...about };
  const isWanted = await confirmed(action, found.ids.length, scope, found.may_have_run);
  return isWanted && carryOut(action, found.ids);
}

// Returns the message and its tone.
async function carryOut(action, ids) {
  const outcome = { done: 0, stopping: 0, problems: [] };
  async function work({ report, signal } = {}) {
    for (let start = 0; start < ids.length && !signal?.aborted; start += BATCH) {
      report?.(`${count(start)} of ${count(ids.length)}`, start / ids.length);
      const answer = await post(`v1/runs/${action.name}`, { ids: ids.slice(start, start + BATCH) });
      outcome.done += answer.done.length;
      outcome.stopping += answer.stopping.length;
      outcome.problems.push(...Object.values(answer.refused));
      if (answer.interruption) throw new Error(answer.interruption);
    }
  }
  const title = `${action.doing} ${plural(ids.length, "run")}`;
  await (ids.length > 1 ? withProgress(title, work) : work()).catch((error) =>
    outcome.problems.unshift(`${error.message} More may have gone through.`),
  );
  return describe(action, ids.length, outcome);
}

function describe(action, asked, { done, stopping, problems }) {
  const ended = done - stopping;
  const runs = `${ended < asked ? `${count(ended)} of ` : ""}${plural(asked, "run")}`;
  const sentences = [
    action === RETRY && done > 0 && `Put ${runs} back in the queue.`,
    action === CANCEL && ended > 0 && `Cancelled ${runs}.`,
    stopping > 0 && `${plural(stopping, "run")} told to stop, and still running.`,
    problems[0],
  ];
  const tone = problems.length ? "bad" : ended < asked ? "warn" : "good";
  return [sentences.filter(Boolean).join(" ") || "Nothing was done.", tone];
}
