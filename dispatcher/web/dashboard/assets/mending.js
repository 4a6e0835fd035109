// Retrying and cancelling runs: one, those that are selected, or all that match a filter.

import { get, post } from "./api.js";
import { acting, ask, notify, withProgress } from "./dialogs.js";
import { html } from "./dom.js";
import { count, plural } from "./format.js";

const BATCH = 500;
const MOST_AT_ONCE = 20_000;

const RETRY = {
  name: "retry",
  verb: "Retry",
  doing: "Retrying",
  done: "Retried",
  effect:
    "Each starts again under its own id, with fresh retries. What it did outside the system may happen again.",
};
const CANCEL = {
  name: "cancel",
  verb: "Cancel",
  doing: "Cancelling",
  done: "Cancelled",
  effect:
    "A waiting run does not start, and a running one is stopped and commits nothing. A schedule goes on with its next slot.",
};

export const actionFor = (status) =>
  ({ failed: RETRY, lost: RETRY, cancelled: RETRY, waiting: CANCEL, running: CANCEL })[status];

const send = (action, ids) => post(`dashboard/api/runs/${action.name}`, { ids });

const confirmed = (action, number, caveat) =>
  ask(
    `${action.verb} ${plural(number, "run")}?`,
    [html("p", {}, action.effect), caveat && html("p", {}, caveat)],
    `${action.verb} ${plural(number, "run")}`,
    { danger: action === CANCEL },
  );

export function mendButton({ id, status }) {
  const action = actionFor(status);
  async function mend() {
    // A lost run may have executed, and its task asked never to be run twice.
    if ((action === CANCEL || status === "lost") && !(await confirmed(action, 1))) return null;
    const { refusals } = await send(action, [id]);
    if (refusals.length) throw new Error(refusals[0]);
    return `${action.done} run ${id}.`;
  }
  return (
    action &&
    html("button", { "aria-label": `${action.verb} run ${id}`, onclick: acting(mend) }, action.verb)
  );
}

// Returns whether it went ahead.
export async function mendMany(action, ids, caveat) {
  if (!(await confirmed(action, ids.length, caveat))) return false;
  const problems = [];
  let done = 0;
  await withProgress(
    `${action.doing} ${plural(ids.length, "run")}`,
    async ({ report, isStopped }) => {
      for (let start = 0; start < ids.length && !isStopped(); start += BATCH) {
        report(`${count(start)} of ${count(ids.length)}`, start / ids.length);
        const answer = await send(action, ids.slice(start, start + BATCH));
        done += answer.done;
        problems.push(...answer.refusals);
      }
    },
  ).catch((error) => problems.unshift(`${error.message} Some more may have gone through.`));
  const outcome = `${action.done} ${done < ids.length ? `${count(done)} of ` : ""}${plural(ids.length, "run")}.`;
  if (problems.length) notify(`${outcome} ${problems[0]}`, "bad");
  else notify(outcome);
  return true;
}

// The ids are fixed before anything is changed, so a run that fails again is not retried again.
export async function mendMatching(action, filter) {
  const ids = new Set();
  let cursor = null;
  const wasStopped = await withProgress("Finding the runs", async ({ report, isStopped }) => {
    do {
      const limit = Math.min(BATCH, MOST_AT_ONCE - ids.size);
      const page = await get("dashboard/api/runs", { ...filter, cursor, limit });
      for (const run of page.items) ids.add(run.id);
      cursor = page.cursor;
      report(`${count(ids.size)} so far`);
    } while (cursor && ids.size < MOST_AT_ONCE && !isStopped());
    return isStopped();
  });
  if (wasStopped) return;
  if (!ids.size) notify("No run matches.");
  else
    await mendMany(
      action,
      [...ids],
      cursor && "More may match. Do this again for the rest, or use the command `dispatcher runs`.",
    );
}
