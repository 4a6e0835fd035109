// Running a schedule's past slots: which they are, in its own zone, and stopping part way.

import { get } from "./api.js";
import { actButton, ask } from "./dialogs.js";
import { html, patch } from "./dom.js";
import { count, now, plural, stamp, wallClock } from "./format.js";
import { field, showProblems } from "./forms.js";
import { steer } from "./steering.js";
import { badge, callout, muted } from "./widgets.js";

const DAY = 86_400_000;

export const hasSlots = ({ definition }) => ["every", "cron", "daily"].includes(definition?.kind);

export function backfillButton(schedule) {
  const span = Math.min(7 * DAY, 10 * (schedule.definition?.period_ms ?? DAY / 10));
  const open = () => askForRange(schedule, now() - span, now());
  return hasSlots(schedule) && actButton("Backfill", `Backfill ${schedule.id}`, open);
}

// `missed` has the `first` and `last` slot.
export function missedButton(schedule, missed) {
  const [first, last] = [missed.first ?? missed.fire_time, missed.last ?? missed.fire_time];
  const open = () => askForRange(schedule, first, last);
  return hasSlots(schedule) && actButton("Backfill these", null, open);
}

function askForRange({ id, timezone }, first, last) {
  const [start, end] = [timeField("From", "start", first), timeField("To", "end", last)];
  const preview = html("div", { class: "preview", "aria-live": "polite" });
  const submit = html("button", { class: "primary" });
  let previewed;

  function timeField(label, name, time) {
    const value = wallClock(time, timezone).replace(" ", "T");
    const attributes = { name, type: "datetime-local", step: 1, required: true, value };
    const node = field(`${label} (${timezone})`, { ...attributes, oninput: look });
    const control = node.querySelector("input");
    const offered = control.value;
    // Where the clock goes back, only the instant tells an hour from its twin.
    const read = () => (control.value === offered ? new Date(time).toJSON() : control.value);
    return { node, read };
  }

  async function look() {
    const range = { start: start.read(), end: end.read() };
    previewed = range;
    Object.assign(submit, { disabled: true, textContent: "Run these slots" });
    patch(preview, null);
    if (!range.start || !range.end) return;
    const answer = await get("v1/backfill", { schedule: id, ...range }).catch((error) => error);
    if (previewed !== range) return;
    showProblems(submit.form, answer instanceof Error ? answer : null);
    if (answer instanceof Error) return;
    const wanted = answer.slots.filter((slot) => slot.will_run).length;
    Object.assign(submit, { disabled: !wanted, textContent: `Run ${plural(wanted, "slot")}` });
    patch(preview, slotList(answer.slots, timezone));
  }

  async function act() {
    const { ids } = await steer(id, "backfill", previewed);
    return `Queued ${plural(ids.length, "run")} of ${id}.`;
  }

  const effect = "Runs each past slot in this range, oldest first and one at a time.";
  const content = [html("p", {}, effect), start.node, end.node, preview];
  const answered = ask(`Backfill ${id}`, content, submit, { act });
  look();
  return answered;
}

function slotList(slots, zone) {
  if (!slots.length) return muted("No past slot is in this range.");
  const mark = ({ status, ran, will_run }) =>
    will_run
      ? ran && badge("ran before; runs again", "warn")
      : [badge(status ?? "ran"), " ", muted("not run again")];
  return html(
    "ol",
    { "aria-label": "Slots", tabindex: 0 },
    slots.map((slot) => html("li", {}, stamp(slot.at, zone), " ", mark(slot))),
  );
}

export function backfillUnderWay({ id, backfill, timezone }) {
  if (!backfill) return null;
  const { waiting, running, next_slot, last_slot } = backfill;
  const range =
    waiting > 0 && `, from ${stamp(next_slot, timezone)} to ${stamp(last_slot, timezone)}`;
  const left = `${plural(waiting, "slot")} to go${range || ""}`;
  async function act() {
    const { done } = await steer(id, "backfill/stop");
    return `Cancelled ${plural(done.length, "run")} of the backfill.`;
  }
  const effect = `Cancels the ${count(waiting)} that have not started. One that has goes on to its end.`;
  const stop = () =>
    ask(`Stop the backfill of ${id}?`, html("p", {}, effect), "Stop it", { danger: true, act });
  return callout(
    "info",
    `A backfill is under way: ${running ? "one slot is running, with " : ""}${left}. `,
    waiting > 0 && actButton("Stop the backfill", null, stop),
  );
}
