// The buttons that change a schedule.

import { path, post, remove } from "./api.js";
import { actButton, ask } from "./dialogs.js";
import { html } from "./dom.js";
import { field } from "./forms.js";
import { obstacleFor } from "./pending.js";
import { go } from "./routes.js";
import { callout, code } from "./widgets.js";

export const steer = (id, action, body) => post(`${path`v1/schedules/${id}`}/${action}`, body);

const button = (verb, id, action) => actButton(verb, `${verb} ${id}`, action);

export function pauseButton({ id, paused, status }) {
  if (status === "retired" || status === "finished") return null;
  return button(paused ? "Resume" : "Pause", id, async () => {
    const { in_flight } = await steer(id, paused ? "resume" : "pause");
    if (paused) return `Resumed ${id}. The slots of the pause are not run.`;
    return `Paused ${id}.${in_flight ? " The run in flight goes on to its end." : ""}`;
  });
}

function caveat(schedule, status, first) {
  const behind = schedule.in_flight > 0 && "a run is in flight";
  const why = first || behind || schedule.wait_reason || obstacleFor(schedule, status);
  return why && callout("warn", `It will have to wait: ${why}.`);
}

export function triggerButton(schedule, status) {
  const { id, task } = schedule;
  const content = [
    html("p", {}, "Starts one extra run of ", code(task), " with the schedule's arguments."),
    caveat(schedule, status),
  ];
  async function act() {
    await steer(id, "trigger");
    return `Queued a run of ${id}.`;
  }
  return button("Trigger", id, () => ask(`Trigger ${id}?`, content, "Trigger", { act }));
}

export function wakeButton(schedule, status) {
  const { id, task, paused } = schedule;
  const content = () => [
    html("p", {}, "Has ", code(task), " run before its time, and tells it the reason."),
    caveat(schedule, status, paused && "the schedule is paused"),
    field("Reason", { name: "reason", value: "woken from the dashboard" }),
    field(
      "Delay",
      { name: "delay", placeholder: "none" },
      "With one, such as 20m, it is a reminder.",
    ),
  ];
  async function act({ reason, delay }) {
    await steer(id, "wake", { reason, delay: delay.trim() || null });
    return `${delay.trim() ? "Booked a reminder" : "Queued a wake"} for ${id}.`;
  }
  return button("Wake", id, () => ask(`Wake ${id}?`, content(), "Wake", { act }));
}

export function deleteButton({ id, declared }) {
  const effect =
    "Its events, its stored values and the runs that have not started go with it, for good. A run that has started goes on.";
  async function act() {
    await remove(path`v1/schedules/${id}`);
    go("schedules");
    return `Deleted ${id}.`;
  }
  const question = () =>
    ask(`Delete ${id}?`, html("p", {}, effect), "Delete", { danger: true, act });
  return !declared && button("Delete", id, question);
}
