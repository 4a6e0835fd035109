// Finding runs: what the text in the box means, and a scan that goes on slice by slice.

import { get } from "./api.js";
import { readPeriod, stamp } from "./format.js";

const PAGE = 50;

export const NARROWING = {
  task: "Task",
  queue: "Queue",
  schedule: "Schedule",
  parent: "Parent",
  since: ["From", "2h, or a time"],
  until: ["To", "now"],
};

// "id", "key", "time" or "search". With `as=text` in the address it is always the last.
export async function meaningOf({ q: text, as }) {
  if (!text) return null;
  if (as === "text") return "search";
  const meaning = await get("dashboard/api/meaning", { text });
  return meaning === "search" && readPeriod(text) ? "time" : meaning;
}

// The API's filter for the parameters of an address.
export function filterOf(params, meaning) {
  const { status, task, queue, schedule, parent, cause, q } = params;
  // A duration, or text that is no time at all, is the server's to read.
  const edge = (name) => params[name] && (readPeriod(params[name])?.[name] ?? params[name]);
  const filter = { status, task, queue, schedule, parent, cause };
  const box = { key: { key: q }, search: { search: q }, time: q && readPeriod(q) }[meaning];
  const [since, until] = ["since", "until"].map((name) => edge(name) || box?.[name]);
  return { ...filter, ...box, since, until };
}

// The same in words, by label.
export function describeFilter({
  task,
  queue,
  schedule,
  parent,
  cause,
  key,
  search,
  since,
  until,
}) {
  const time = (text) => text && (readPeriod(text) ? stamp(text) : `${text} ago`);
  const all = {
    ...{ Task: task, Queue: queue, Schedule: schedule, Parent: parent, Key: key },
    ...{ Text: search, From: time(since), To: time(until) },
    Error: cause && "that of the chosen group of failures",
  };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value));
}

// Takes `scan` one step on: the next slice, or fresh rows if it has ended or been stopped. What took
// a single slice is simply done again, so that new runs show.
export async function advance(scan, filter, cursor) {
  if (scan?.slices > 1 && (scan.isStopped || !isUnfinished(scan))) {
    const id = scan.items.map((run) => run.id);
    const rows = id.length ? await get("dashboard/api/rows", { id }) : [];
    return { ...scan, items: rows };
  }
  if (scan?.isStopped) return scan;
  const before = scan && isUnfinished(scan) ? scan : { items: [], cursor, lookedAt: 0, slices: 0 };
  const limit = PAGE - before.items.length;
  const slice = await get("dashboard/api/runs", { ...filter, cursor: before.cursor, limit });
  // A run that changes its status during the scan can be met twice.
  const items = new Map([...before.items, ...slice.items].map((run) => [run.id, run]));
  return {
    ...slice,
    items: [...items.values()],
    isFull: items.size >= PAGE,
    lookedAt: before.lookedAt + slice.looked_at,
    slices: before.slices + 1,
  };
}

export const isUnfinished = (scan) => Boolean(scan.cursor) && !scan.isFull;
