// The buttons that change a schedule.

import { path, post } from "./api.js";
import { acting, ask } from "./dialogs.js";
import { html } from "./dom.js";
import { instant, now, plural, stamp, zone } from "./format.js";
import { field } from "./widgets.js";

const DAY = 86_400_000;

const steer = (id, action, body) => post(path`v1/schedules/${id}/${action}`, body);

const button = (verb, id, action) =>
  html("button", { "aria-label": `${verb} ${id}`, onclick: acting(action) }, verb);

export function pauseButton({ id, paused, status }) {
  if (status === "retired" || status === "finished") return null;
  return button(paused ? "Resume" : "Pause", id, async () => {
    await steer(id, paused ? "resume" : "pause");
    return `${paused ? "Resumed" : "Paused"} ${id}.`;
  });
}

export const triggerButton = ({ id }) =>
  button("Trigger", id, async () => {
    await steer(id, "trigger");
    return `Triggered a run of ${id}.`;
  });

export const wakeButton = ({ id }) =>
  button("Wake", id, async () => {
    await steer(id, "wake", { reason: "woken from the dashboard" });
    return `Woke ${id}.`;
  });

export function backfillButton({ id, definition }) {
  if (!["every", "cron", "daily"].includes(definition?.kind)) return null;
  const time = (label, name, value) =>
    field(`${label} (${zone()})`, {
      name,
      type: "datetime-local",
      step: 1,
      required: true,
      value: stamp(value).replace(" ", "T"),
    });
  return button("Backfill", id, async () => {
    const span = Math.min(7 * DAY, 10 * (definition.period_ms ?? DAY / 10));
    const range = await ask(
      `Backfill ${id}`,
      [
        html(
          "p",
          {},
          "Runs each past slot in this range, oldest first and one at a time. A slot whose run is still on record is not run again.",
        ),
        time("From", "start", now() - span),
        time("To", "end", now()),
      ],
      "Run these slots",
    );
    if (!range) return null;
    const { ids } = await steer(id, "backfill", {
      start: instant(range.start),
      end: instant(range.end),
    });
    return ids.length
      ? `Queued ${plural(ids.length, "run")} of ${id}.`
      : "No slot in that range is left to run.";
  });
}
