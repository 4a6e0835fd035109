// Schedules, a page at a time.

import { get } from "../api.js";
import { html } from "../dom.js";
import { count, millis, now, plural } from "../format.js";
import { href } from "../routes.js";
import { pauseButton, triggerButton } from "../steering.js";
import { strip } from "../timeline.js";
import {
  badge,
  filters,
  heading,
  pager,
  scheduleLink,
  subline,
  table,
  tabs,
  when,
} from "../widgets.js";

const LATE_MS = 10_000;

export const load = ({ among, prefix, cursor }) =>
  get("dashboard/api/schedules", { among, prefix, cursor });

export function nextRun({ next_fire_time: time, in_flight, jitter_ms }) {
  if (!time) return in_flight ? "after this run" : when(null);
  return [
    when(time),
    !in_flight && now() - millis(time) > LATE_MS + jitter_ms && [" ", badge("late")],
  ];
}

export const statusOf = ({ status, in_flight }) => [
  badge(status),
  in_flight > 0 && [" ", badge("running")],
];

export function render({ items, cursor }, { params, status }) {
  const choices = [
    ["All", undefined],
    ["Declared", "declared"],
    [`Broken ${count(status.broken_schedules)}`, "broken"],
  ];
  const nothing = params.prefix
    ? `No schedule's id starts with “${params.prefix}”.`
    : params.among
      ? `No ${params.among} schedules${cursor || params.cursor ? " on this page" : ""}.`
      : "No schedules yet. A scheduler stores those that the app declares when it starts.";
  return [
    heading("Schedules", plural(status.schedules, "schedule")),
    html(
      "div",
      { class: "toolbar" },
      tabs(
        "Which schedules",
        choices.map(([title, among]) => [
          title,
          href("schedules", { among }),
          among === params.among,
        ]),
      ),
      filters("schedules", params, { prefix: "Id starts with" }),
    ),
    html(
      "section",
      { class: "card" },
      table(
        items,
        (row) => row.id,
        [
          [
            "Schedule",
            (row) => [
              scheduleLink(row.id),
              subline(`${row.task} · ${row.trigger ?? "unreadable"}`),
            ],
            "main",
          ],
          ["Status", (row) => [statusOf(row), row.error && subline(row.error)]],
          ["Latest slots", (row) => strip(row.events)],
          ["Last success", (row) => when(row.last_success_at), "tight"],
          ["Next", nextRun, "tight"],
          ["Actions", (row) => [pauseButton(row), triggerButton(row)], "buttons"],
        ],
        nothing,
      ),
    ),
    pager("schedules", params, cursor),
  ];
}
