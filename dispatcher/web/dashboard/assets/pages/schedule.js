// One schedule: what it did, what it left out, and what comes next.

import { get } from "../api.js";
import { html } from "../dom.js";
import { count, duration, stamp } from "../format.js";
import { redraw } from "../routes.js";
import { backfillButton, pauseButton, triggerButton, wakeButton } from "../steering.js";
import { eventDetails, eventName, timeline, timelineLegend } from "../timeline.js";
import {
  badge,
  card,
  columns,
  empty,
  exactly,
  facts,
  heading,
  json,
  link,
  muted,
  runLink,
  table,
} from "../widgets.js";
import { statusOf } from "./schedules.js";

const EVENTS_AT_FIRST = 20;

export const load = ({ id }) => get("dashboard/api/schedule", { id });

export function render(schedule, { state }) {
  const { id, definition, events } = schedule;
  const isLoop = definition?.kind === "self-paced";
  return [
    heading(
      id,
      [statusOf(schedule), " ", schedule.trigger],
      pauseButton(schedule),
      triggerButton(schedule),
      backfillButton(schedule),
      isLoop && wakeButton(schedule),
    ),
    schedule.error &&
      html("p", { class: "callout bad" }, `It cannot be planned: ${schedule.error}`),
    card("Timeline", timeline(events, schedule.next_slots), timelineLegend()),
    columns(
      card("Definition", describe(schedule), isLoop && link("cadence", { id }, "Wakes and ledger")),
      card("State", progress(schedule), link("runs", { schedule: id }, "Its runs")),
      card("Next slots", nextSlots(schedule)),
    ),
    definition &&
      Object.keys(definition.args).length > 0 &&
      card("Arguments", json(definition.args, "Arguments")),
    card(
      "Events",
      eventTable(events, state),
      events.length > EVENTS_AT_FIRST && moreButton(events, state),
    ),
  ];
}

function describe({ task, declared, definition, registered_at }) {
  const hasSlots = ["every", "cron", "daily"].includes(definition?.kind);
  return facts({
    Task: link("runs", { task }, task),
    Source: declared ? "declared by the app" : "made at run time",
    Registered: registered_at && stamp(registered_at),
    "Time zone": definition?.timezone,
    Overlap: hasSlots && definition.overlap,
    "Missed slots":
      hasSlots && `${definition.missed_run_policy}, grace ${duration(definition.grace_ms)}`,
    Jitter: definition?.jitter_ms > 0 && duration(definition.jitter_ms),
    "Starts after": definition?.after_ms > 0 && duration(definition.after_ms),
  });
}

function progress(schedule) {
  const most = schedule.definition?.max_repeats;
  return facts({
    Runs: count(schedule.iteration) + (most ? ` of ${count(most)}` : ""),
    "In flight": runLink(schedule.current_run_id),
    "Last run": schedule.last_run_id && [
      badge(schedule.last_status),
      " ",
      runLink(schedule.last_run_id),
    ],
    "Last ended": exactly(schedule.last_ended_at),
    "Last success": exactly(schedule.last_success_at) ?? muted("never"),
    "Idle streak": schedule.consecutive_idle > 0 && count(schedule.consecutive_idle),
    "Waits for":
      schedule.tracked_runs.length > 0 &&
      schedule.tracked_runs.map((id) => html("div", {}, runLink(id))),
  });
}

function nextSlots({ next_slots, next_reason, status, in_flight }) {
  if (!next_slots.length) {
    if (status !== "active") return empty(`None: it is ${status}.`);
    return empty(
      in_flight ? "Decided when the run in flight ends." : "Not planned yet. The leader does that.",
    );
  }
  return html(
    "ol",
    { class: "slots" },
    next_slots.map((slot, index) =>
      html("li", {}, exactly(slot), index === 0 && next_reason && html("div", {}, next_reason)),
    ),
  );
}

function eventTable(events, state) {
  const rows = events.toReversed().slice(0, state.allEvents ? undefined : EVENTS_AT_FIRST);
  return table(
    rows,
    (event) => `${event.ts} ${event.event}`,
    [
      ["Time", (event) => stamp(event.ts), "tight"],
      ["Event", eventName, "tight"],
      ["Details", eventDetails],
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
