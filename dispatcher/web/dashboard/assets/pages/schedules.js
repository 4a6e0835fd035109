// Schedules, a page at a time.

import { get } from "../api.js";
import { html } from "../dom.js";
import { count, duration, millis, now, plural } from "../format.js";
import { requestsOf } from "../pending.js";
import { href } from "../routes.js";
import { pauseButton, triggerButton } from "../steering.js";
import { strip } from "../timeline.js";
import {
  badge,
  filters,
  formLink,
  heading,
  pager,
  scheduleLink,
  subline,
  table,
  tabs,
  when,
} from "../widgets.js";

export const load = ({ among, search, cursor }) =>
  get("dashboard/api/schedules", { among, search, cursor });

export function nextRun({ next_fire_time: time, in_flight, late, wait_reason }) {
  if (!time && in_flight) return "after this run";
  const overdue = time && (late || wait_reason) && now() - millis(time);
  return overdue > 0 ? `${duration(overdue)} overdue` : when(time);
}

// "Active" is good news only if nothing else is the matter.
export function statusOf({ status, late, in_flight, wait_reason, watch }) {
  const troubles = [
    late && badge("late"),
    status === "active" && wait_reason && badge("held back", "warn"),
    watch?.failures > 0 && badge("watch failing", "bad"),
  ].filter(Boolean);
  return [
    !(status === "active" && troubles.length) && badge(status),
    ...troubles,
    in_flight > 0 && badge("running"),
  ].map((each) => each && [each, " "]);
}

const state = (row, status) => [
  statusOf(row),
  [row.error, row.wait_reason, ...requestsOf(row, status)].map((text) => text && subline(text)),
  row.missed && subline(`missed ${plural(row.missed.count, "slot")} `, when(row.missed.at)),
];

export function render({ items, cursor }, { params, status }) {
  const choices = [
    ["All", undefined],
    ["Late", "late"],
    ["Missed slots", "missed"],
    ["Paused", "paused"],
    [`Broken ${count(status.broken_schedules)}`, "broken"],
    ["Declared", "declared"],
  ];
  const nothing =
    params.search || params.among
      ? `No schedule matches${cursor || params.cursor ? " on this page" : ""}.`
      : "No schedules yet. A scheduler stores those that the app declares when it starts.";
  return [
    heading(
      "Schedules",
      plural(status.schedules, "schedule"),
      formLink("schedule-form", {}, "New schedule"),
    ),
    html(
      "div",
      { class: "toolbar" },
      tabs(
        "Which schedules",
        choices.map(([title, among]) => [
          title,
          href("schedules", { among, search: params.search }),
          among === params.among,
        ]),
      ),
      filters("schedules", params, { search: "Id or task" }, ["among"], "Search"),
    ),
    html(
      "section",
      { class: "card", "data-key": "schedules" },
      table(
        items,
        (row) => row.id,
        [
          [
            "Schedule",
            (row) => [
              scheduleLink(row.id),
              subline(`${row.task} · ${row.trigger ?? "unreadable"}`),
              row.watch && subline(`watches ${row.watch.task}`),
            ],
            "main",
          ],
          ["Status", (row) => state(row, status)],
          ["Latest slots", strip],
          ["Last success", (row) => when(row.last_success_at), "tight"],
          ["Next", nextRun, "tight"],
          ["Actions", (row) => [pauseButton(row), triggerButton(row, status)], "buttons"],
        ],
        nothing,
      ),
    ),
    pager("schedules", params, cursor),
  ];
}
