// Why something that was asked for has not happened yet, from the fleet's status.

import { count, plural } from "./format.js";

// What keeps a task's due runs from starting, if it is more than a moment's wait.
export function obstacleFor({ task, queue }, status) {
  const rows = status.queues.filter((row) => row.task === task && (!queue || row.queue === queue));
  if (rows.some((row) => row.paused)) return "its queue or task is paused";
  const live = status.workers.filter((worker) => worker.alive);
  if (!live.length) return "no worker is alive";
  if (rows.some((row) => !row.has_worker)) return "no live worker takes its task";
  if (live.every((worker) => worker.running >= worker.concurrency)) return "every worker is busy";
  return null;
}

export const whyItWaits = (run, status) =>
  run.status === "waiting"
    ? (run.wait_reason ?? obstacleFor(run, status) ?? "waiting for a free worker")
    : null;

export function whyItStillRuns(run, status) {
  if (!run.cancel_requested) return null;
  const isAlive = status.workers.some((worker) => worker.name === run.worker && worker.alive);
  return isAlive
    ? "Told to stop, and its handler has not yet. A def handler cannot be interrupted, so it goes on until it returns. It will commit nothing."
    : "Told to stop, but its worker is dead. It ends when a scheduler or another worker recovers it.";
}

// A sentence for each kind of request that the schedule has not started on.
export function requestsOf(schedule, status) {
  const { wakes, wake } = schedule.asked;
  // A backfill has a line of its own, which does not say why none of it is running.
  const runs = schedule.asked.runs - (schedule.backfill?.running ? schedule.backfill.waiting : 0);
  const behind = schedule.in_flight > 0 && "a run is in flight";
  const obstacle =
    schedule.wait_reason ?? obstacleFor(schedule, status) ?? "no worker has taken it yet";
  const isIdle = schedule.status !== "active" && `the schedule is ${schedule.status}`;
  return [
    wakes > 0 &&
      `${plural(wakes, "wake")} pending (${wake}${wakes > 1 ? ", …" : ""}): ${isIdle || behind || obstacle}.`,
    runs > 0 &&
      `${count(runs)} requested ${runs === 1 ? "run has" : "runs have"} not started: ${behind || obstacle}.`,
  ].filter(Boolean);
}
