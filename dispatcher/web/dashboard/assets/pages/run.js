// One run: its arguments, its steps, its attempts and how it ended.

import { get } from "../api.js";
import { approvalsCard, loadApprovals } from "../approvals.js";
import { html } from "../dom.js";
import { count, duration, millis, now, stamp } from "../format.js";
import { mendButton } from "../mending.js";
import { whyItStillRuns, whyItWaits } from "../pending.js";
import { stepsCard } from "../steps.js";
import {
  block,
  callout,
  card,
  code,
  columns,
  exactly,
  facts,
  formLink,
  heading,
  json,
  link,
  muted,
  progressBar,
  runLink,
  scheduleLink,
} from "../widgets.js";
import { statusBadge } from "./runs.js";

export async function load({ id }) {
  const run = await get("dashboard/api/run", { id });
  return { ...run, approvals: await loadApprovals(run) };
}

export function render(run, { status }) {
  const stopping = whyItStillRuns(run, status);
  const isTimed = run.started_at && run.status !== "waiting";
  const took = isTimed && millis(run.ended_at ?? now()) - millis(run.started_at);
  return [
    heading(
      run.task,
      [statusBadge(run), " ", code(run.id)],
      formLink("start", { like: run.id }, "Run again with edits"),
      mendButton(run),
    ),
    stopping && callout("warn", stopping),
    run.approvals.length > 0 && approvalsCard(run.approvals),
    run.error &&
      card(run.retrying ? "Error of the last attempt" : "Error", [
        html("p", { class: "error lead" }, run.error),
        run.traceback && block(run.traceback, "Traceback"),
      ]),
    columns(
      card(
        "Run",
        facts({
          "Why it waits": whyItWaits(run, status),
          Progress: run.progress && progressBar(run.progress),
          Task: link("runs", { task: run.task }, run.task),
          Queue: run.queue,
          Priority: run.priority,
          Attempts: count(run.attempts),
          Worker: run.worker,
          Key: run.key,
          Schedule: scheduleLink(run.schedule_id),
          Parent: runLink(run.parent_id),
          Children: link("runs", { parent: run.id }, "List the runs that it started"),
        }),
      ),
      card(
        "Times",
        facts({
          Slot: exactly(run.fire_time),
          Enqueued: exactly(run.enqueued_at),
          Due: exactly(run.due_at),
          Started: exactly(run.started_at),
          Ended: exactly(run.ended_at),
          [run.ended_at ? "Took" : "Running for"]: isTimed && duration(Math.max(0, took)),
        }),
      ),
    ),
    run.steps.length > 0 && stepsCard(run),
    columns(
      card(
        "Arguments",
        run.args_dropped ? "Dropped to free memory in Redis." : json(run.args, "Arguments"),
      ),
      run.status === "succeeded" && card("Result", json(run.result, "Result")),
    ),
    run.history.length > 0 && card("Attempts that did not succeed", attempts(run)),
  ];
}

function attempts({ history, attempts: started, status }) {
  const last = started - (status === "running" || status === "succeeded" ? 1 : 0);
  return history
    .toReversed()
    .map(({ started_at, worker, error, traceback }, index) =>
      html(
        "details",
        { "data-key": last - index },
        html(
          "summary",
          {},
          html("strong", {}, `Attempt ${last - index}`),
          " ",
          html("span", { class: "error" }, error),
          " ",
          muted([started_at && stamp(started_at), worker].filter(Boolean).join(" on ")),
        ),
        block(traceback ?? "No traceback was recorded.", `Traceback of attempt ${last - index}`),
      ),
    );
}
