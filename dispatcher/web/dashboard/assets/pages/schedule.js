// One schedule: what it did, what it left out, and what comes next.

import { get } from "../api.js";
import { backfillButton, backfillUnderWay, hasSlots, missedButton } from "../backfill.js";
import { html } from "../dom.js";
import { count, duration, offset, plural, stamp } from "../format.js";
import { budgetsCard } from "../money.js";
import { requestsOf } from "../pending.js";
import { redraw } from "../routes.js";
import { deleteButton, pauseButton, triggerButton, wakeButton } from "../steering.js";
import { eventDetails, eventName, slotsOf, timeline, timelineLegend } from "../timeline.js";
import {
  badge,
  callout,
  card,
  columns,
  empty,
  exactly,
  facts,
  formLink,
  heading,
  json,
  link,
  muted,
  runLink,
  subline,
  table,
  when,
} from "../widgets.js";
import { statusOf } from "./schedules.js";

const EVENTS_AT_FIRST = 20;

export const load = ({ id }) => get("dashboard/api/schedule", { id });

export function render(schedule, { state, status }) {
  const { id, definition, events, watch, reminders, timezone } = schedule;
  const isLoop = definition?.kind === "self-paced";
  return [
    heading(
      id,
      [statusOf(schedule), schedule.trigger],
      pauseButton(schedule),
      triggerButton(schedule, status),
      backfillButton(schedule),
      (isLoop || watch) && wakeButton(schedule, status),
      !schedule.declared && formLink("schedule-form", { id }, "Edit"),
      deleteButton(schedule),
    ),
    notes(schedule, status),
    card("Timeline", [timeline(schedule), historyNote(schedule)], timelineLegend()),
    columns(
      card(
        "Definition",
        describe(schedule),
        isLoop && link("cadence", { id }, "Sleeps and ledger"),
      ),
      card("State", progress(schedule), link("runs", { schedule: id }, "Its runs")),
      card("Next slots", nextSlots(schedule)),
    ),
    (watch || reminders.length > 0) && columns(watchCard(schedule), remindersCard(schedule)),
    budgetsCard(schedule.budgets),
    definition &&
      Object.keys(definition.args).length > 0 &&
      card("Arguments", json(definition.args, "Arguments")),
    card(
      "Events",
      eventTable(schedule, state),
      events.length > EVENTS_AT_FIRST ? moreButton(events, state) : muted(`in ${timezone}`),
    ),
  ];
}

// What is wrong, and what was asked for and has not happened yet.
export function notes(schedule, status) {
  const { error, warning, wait_reason, asked } = schedule;
  return [
    error && callout("bad", `It cannot be planned: ${error}`),
    warning && callout("warn", warning),
    wait_reason &&
      !(asked.runs + asked.wakes) &&
      callout("warn", `No run of it can start: ${wait_reason}.`),
    requestsOf(schedule, status).map((text) => callout("warn", text)),
    backfillUnderWay(schedule),
  ];
}

export function historyNote({ is_history_cut, events, timezone }) {
  if (!is_history_cut) return null;
  const text = `History is cut: these are the latest ${plural(events.length, "event")}, from ${stamp(events[0].ts, timezone)}.`;
  return html("div", { class: "subline note" }, text);
}

export const watchCard = ({ watch, timezone }) =>
  watch &&
  card(
    "Watch",
    facts({
      Task: [
        link("runs", { task: watch.task }, watch.task),
        ` every ${duration(watch.every_seconds * 1000)}`,
      ],
      Failing:
        watch.failures > 0 &&
        html(
          "span",
          { class: "error" },
          `${plural(watch.failures, "look")} in a row: ${watch.error}`,
        ),
      "Last good look": exactly(watch.looked_at, timezone) ?? muted("never"),
      "Last change": exactly(watch.changed_at, timezone),
      "Next look": exactly(watch.next_look_at, timezone),
    }),
  );

export const remindersCard = ({ reminders }) =>
  reminders.length > 0 &&
  card(
    "Reminders",
    table(reminders, (each) => `${each.at} ${each.reason}`, [
      ["Due", (each) => when(each.at), "tight"],
      ["Reason", (each) => each.reason],
    ]),
  );

// In the schedule's zone, and in the reader's if that is another.
export const slotList = (slots, zone, reason) =>
  html(
    "ol",
    { class: "slots" },
    slots.map((slot, index) =>
      html(
        "li",
        {},
        exactly(slot, zone),
        offset(slot, zone) !== offset(slot) && subline(`${stamp(slot)} for you`),
        index === 0 && reason && html("div", {}, reason),
      ),
    ),
  );

function describe(schedule) {
  const { task, declared, definition, registered_at, timezone } = schedule;
  return facts({
    Task: link("runs", { task }, task),
    Source: declared ? "declared by the app" : "made at run time",
    Registered: registered_at && stamp(registered_at, timezone),
    "Time zone": definition?.timezone,
    Overlap: hasSlots(schedule) && definition.overlap,
    "Missed slots":
      hasSlots(schedule) &&
      `${definition.missed_run_policy}, grace ${duration(definition.grace_ms)}`,
    Jitter: definition?.jitter_ms > 0 && duration(definition.jitter_ms),
    "Starts after": definition?.after_ms > 0 && duration(definition.after_ms),
  });
}

function progress(schedule) {
  const { missed } = schedule;
  const most = schedule.definition?.max_repeats;
  return facts({
    Runs: count(schedule.iteration) + (most ? ` of ${count(most)}` : ""),
    "In flight": runLink(schedule.current_run_id),
    "Last run": schedule.last_run_id && [
      badge(schedule.last_status),
      " ",
      runLink(schedule.last_run_id),
    ],
    "Last ended": exactly(schedule.last_ended_at, schedule.timezone),
    "Last success": exactly(schedule.last_success_at, schedule.timezone) ?? muted("never"),
    "Last missed": missed && [
      slotsOf(missed, schedule.timezone),
      " ",
      missedButton(schedule, missed),
    ],
    "Idle streak": schedule.consecutive_idle > 0 && count(schedule.consecutive_idle),
    "Waits for":
      schedule.tracked_runs.length > 0 &&
      schedule.tracked_runs.map((id) => html("div", {}, runLink(id))),
  });
}

function nextSlots({ next_slots, next_reason, status, in_flight, timezone }) {
  if (!next_slots.length) {
    if (status !== "active") return empty(`None: it is ${status}.`);
    return empty(
      in_flight ? "Decided when the run in flight ends." : "Not planned yet. The leader does that.",
    );
  }
  return slotList(next_slots, timezone, next_reason);
}

function eventTable(schedule, state) {
  const { events, timezone } = schedule;
  const rows = events.toReversed().slice(0, state.allEvents ? undefined : EVENTS_AT_FIRST);
  const isMiss = (event) => event.event === "slots_missed";
  return table(
    rows,
    (event) => `${event.ts} ${event.event}`,
    [
      ["Time", (event) => stamp(event.ts, timezone), "tight"],
      ["Event", eventName, "tight"],
      ["Details", (event) => eventDetails(event, timezone)],
      rows.some(isMiss) && [
        "Actions",
        (event) => isMiss(event) && missedButton(schedule, event),
        "buttons",
      ],
    ],
    "No events yet.",
  );
}

function moreButton(events, state) {
  function onclick() {
    state.allEvents = !state.allEvents;
    redraw();
  }
  return html(
    "button",
    { onclick },
    state.allEvents ? "Show fewer" : `Show the latest ${events.length}`,
  );
}
