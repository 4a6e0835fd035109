// Starting a run: of any task, or as a copy of an old run with edited arguments.

import { get, mayAct, post } from "../api.js";
import { loadTask, taskFields } from "../arguments.js";
import { notify } from "../dialogs.js";
import { html } from "../dom.js";
import { field, submitting, wholeNumber } from "../forms.js";
import { go } from "../routes.js";
import { callout, heading, runLink, typedIn } from "../widgets.js";

export async function load({ task, like }, { data }) {
  if (data) return data;
  const old = like && (await get("dashboard/api/run", { id: like }));
  return { old, chosen: await loadTask(old ? old.task : task) };
}

export function render({ old, chosen }, { state }) {
  if (!mayAct()) return heading("Start a run", "The read token allows only looking.");
  state.form ??= form(old, chosen);
  return [
    heading("Start a run", old && ["A new one, with the arguments of ", runLink(old.id), "."]),
    old?.args_dropped && callout("warn", "Its arguments were dropped to free memory in Redis."),
    old?.may_have_run &&
      callout("bad", "That run had started, and its task asks never to be run twice."),
    state.form,
  ];
}

function form(old, chosen) {
  const { nodes, read } = taskFields(chosen, old);
  const onsubmit = submitting(async (form) => {
    const { task, queue, priority, delay, key } = typedIn(form);
    const options = { queue: queue || null, delay: delay || null, key: key || null };
    const body = { task, like: old?.id, priority: wholeNumber(priority), ...options, ...read() };
    const { id, duplicate } = await post("dashboard/api/start", body);
    if (duplicate) notify("No run was started: this one has the key already.", "warn");
    else notify(`Queued a run of ${task}.`);
    go("run", { id });
  });
  const own = "the task's own";
  return html(
    "form",
    { class: "card form", "data-key": Math.random(), "data-own": true, onsubmit },
    nodes,
    html(
      "fieldset",
      { class: "pairs" },
      html("legend", {}, "Options"),
      field("Queue", { name: "queue", value: old?.queue, placeholder: own }),
      field("Priority", { name: "priority", value: old?.priority, placeholder: own }),
      field("Delay", { name: "delay", placeholder: "none" }, "Such as 10m."),
      field("Key", { name: "key", placeholder: "none" }, "No second run starts with it."),
    ),
    html("div", { class: "actions" }, html("button", { class: "primary" }, "Start the run")),
  );
}
