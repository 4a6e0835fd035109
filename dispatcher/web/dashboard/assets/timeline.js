// A schedule's audit events, as marks in time and as sentences.

import { at, box, legend, plot, segment, timeScale, tip } from "./charts.js";
import { html, svg } from "./dom.js";
import { count, duration, millis, now, plural, stamp, words } from "./format.js";
import { href } from "./routes.js";
import { badge, muted, runLink, toneOf } from "./widgets.js";

const MARKS_IN_A_STRIP = 20;
const LANES = ["runs", "skipped", "missed"];
const UNRUN = { overlap_skipped: "skipped", slot_cancelled: "skipped", slots_missed: "missed" };
const SAID_ELSEWHERE = ["ts", "event", "schedule", "level"];

export function slotsOf(event, zone) {
  const [first, last] = [event.first ?? event.fire_time, event.last ?? event.fire_time];
  if (first === last) return `the slot of ${stamp(first, zone)}`;
  return `${event.at_least ? "at least " : ""}${count(event.count)} slots from ${stamp(first, zone)} to ${stamp(last, zone)}`;
}

// Each run, skip and miss, with its lane, its outcome and the time that it covers.
function marksOf(events, zone) {
  return events.flatMap((event) => {
    if (event.event === "dispatched") {
      const outcome = event.status ?? "no longer on record";
      const end = event.ended_at ?? (event.status ? now() : event.ts);
      const text = `${stamp(event.ts, zone)}: ${outcome}`;
      const id = event.status && event.run_id;
      return { lane: "runs", outcome, from: millis(event.ts), to: millis(end), text, id };
    }
    const lane = UNRUN[event.event];
    if (!lane) return [];
    const [from, to] = [event.first ?? event.fire_time, event.last ?? event.fire_time].map(millis);
    return { lane, outcome: lane, from, to, text: `${lane} ${slotsOf(event, zone)}` };
  });
}

function tally(marks) {
  const outcomes = marks.map((mark) => mark.outcome);
  return [...new Set(outcomes)]
    .map((outcome) => `${outcomes.filter((each) => each === outcome).length} ${outcome}`)
    .join(", ");
}

// The latest outcomes side by side, for a row of a table. Height tells them apart as colour does.
export function strip({ events, timezone }) {
  const marks = marksOf(events, timezone).slice(-MARKS_IN_A_STRIP);
  if (!marks.length) return muted("No runs yet");
  const bars = marks.map((mark, index) => {
    const tone = toneOf(mark.outcome);
    const height = mark.lane !== "runs" ? 7 : tone === "bad" ? 22 : 15;
    const x = (MARKS_IN_A_STRIP - marks.length + index) * 8;
    return svg(
      "rect",
      { x, y: 22 - height, width: 6, height, rx: 1.5, class: `mark ${tone}` },
      tip(mark.text),
    );
  });
  return svg(
    "svg",
    { width: MARKS_IN_A_STRIP * 8, height: 22, role: "img", "aria-label": tally(marks) },
    bars,
  );
}

export const timelineLegend = () =>
  legend({
    succeeded: "good",
    failed: "bad",
    running: "info",
    skipped: "warn",
    missed: "odd",
    next: "hollow",
  });

export function timeline({ events, next_slots, timezone }) {
  const [marks, slots] = [marksOf(events, timezone), next_slots.map(millis)];
  const first = Math.min(now() - 10_000, ...marks.map((mark) => mark.from), ...slots);
  // Far slots would squeeze the past into a corner.
  const ahead = slots.filter((slot) => slot - now() <= (now() - first) / 3 || !marks.length);
  const last = Math.max(now(), ...ahead);
  const x = timeScale(first - (last - first) * 0.02, last + (last - first) * 0.04, timezone);
  const y = Object.assign((lane) => (LANES.indexOf(lane) + 0.5) / LANES.length, {
    ticks: LANES.map((lane) => [lane, lane]),
  });
  function draw({ lane, outcome, from, to, text, id }) {
    const [left, right] = [x(from), Math.min(1, Math.max(x(to), x(from) + 0.001))];
    const shape = box(
      left,
      right,
      y(lane) - 0.1,
      y(lane) + 0.1,
      `mark thick ${toneOf(outcome)}`,
      tip(text),
    );
    // The table of events has the same links for the keyboard.
    return id ? svg("a", { href: href("run", { id }), tabindex: -1 }, shape) : shape;
  }
  return plot(
    {
      x,
      y,
      kind: "short",
      summary: `${tally(marks) || "No runs yet"}; ${plural(slots.length, "slot")} ahead`,
    },
    marks.map(draw),
    ahead.map((slot) =>
      svg(
        "circle",
        { cx: at(x(slot)), cy: at(y("runs")), r: 4, class: "ring" },
        tip(`next: ${stamp(slot, timezone)}`),
      ),
    ),
    [
      segment(x(now()), 0, x(now()), 1, "rule"),
      svg("text", { x: at(x(now())), y: -3, class: "x" }, "now"),
    ],
  );
}

export const eventName = (event) => html("span", { class: "event" }, words(event.event));

export function eventDetails(event, zone) {
  if (event.event === "dispatched") {
    return [
      event.status && [badge(event.status), " "],
      runLink(event.run_id),
      " ",
      muted(event.reason, event.wakes && `: ${event.wakes[0].reason}`),
    ];
  }
  if (event.event in UNRUN) return [slotsOf(event, zone), event.reason && `: ${event.reason}`];
  if (event.delay_seconds != null)
    return `after ${duration(event.delay_seconds * 1000)}: ${event.reason}`;
  const show = (value) => (typeof value === "object" ? JSON.stringify(value) : String(value));
  return Object.entries(event)
    .filter(([name]) => !SAID_ELSEWHERE.includes(name))
    .map(([name, value]) => [
      muted(`${words(name)} `),
      name === "run_id" ? runLink(value) : show(value),
      " ",
    ]);
}
