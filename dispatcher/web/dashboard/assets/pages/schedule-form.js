// Creating or editing a run-time schedule, with its next slots shown as it is typed.

import { get, mayAct, parseJson, post } from "../api.js";
import { loadTask, taskFields } from "../arguments.js";
import { notify } from "../dialogs.js";
import { html, patch } from "../dom.js";
import {
  field,
  input,
  invalid,
  labelled,
  select,
  submitting,
  suggestions,
  wholeNumber,
} from "../forms.js";
import { go } from "../routes.js";
import { callout, heading, muted, typedIn } from "../widgets.js";
import { slotList } from "./schedule.js";

const PREVIEW_AFTER_MS = 200;
// By option: its name in the list of kinds, the label of its field, and an example.
const TRIGGERS = {
  cron: ["Cron", "Cron expression", "0 2 * * *"],
  every: ["At a fixed rate", "Every", "15m"],
  interval: ["With a pause between runs", "Pause after each run", "15m"],
  at: ["Daily, or once", "Time of day, or date and time", "17:00, or 2027-03-01 17:00"],
  cadence: ["Self-paced", "Cadence as JSON (optional)", '{"policy": "economical"}'],
};
const CHOICES = {
  overlap: ["If the last run is still going", "skip", "queue", "allow", "replace"],
  missed_run_policy: ["If slots were missed", "run-once", "skip", "backfill"],
};
// By option: its label, and what an empty field means.
const OPTIONS = {
  grace: ["Late until it counts as missed", "1m"],
  max_backfill: ["Most missed slots to run", "10"],
  after: ["First run after", "no delay"],
  jitter: ["Jitter", "none"],
  max_repeats: ["Most runs", "no limit"],
  budget: ["Budget, such as 5/1d", "none"],
  watch: ["Task to watch", "none"],
  watch_every: ["Watch every", "30s"],
};

export async function load({ id }, { data }) {
  if (data) return data;
  const old = id && (await get("dashboard/api/schedule", { id }));
  const options = old ? await get("dashboard/api/schedule-form", { id }) : { timezone: "UTC" };
  return { old, options, chosen: await loadTask(old?.task) };
}

export function render(data, { state }) {
  const { old } = data;
  const title = old ? `Edit ${old.id}` : "New schedule";
  if (!mayAct()) return heading(title, "The read token allows only looking.");
  if (old?.declared) return heading(title, "The app declares this schedule. Edit it there.");
  state.form ??= form(data);
  return [heading(title, old && "An edit keeps its pause and its count of runs."), state.form];
}

function form({ old, options, chosen }) {
  const stored = old && { args: old.definition?.args, redacted: old.redacted };
  const task = taskFields(chosen, stored);
  const preview = html("section", { class: "preview", "aria-label": "Next slots" });
  let timer, latest;

  function body() {
    const typed = typedIn(node);
    const names = ["timezone", ...Object.keys(CHOICES), ...Object.keys(OPTIONS)];
    return {
      ...Object.fromEntries(names.map((name) => [name, typed[name] || null])),
      ...{ id: typed.id, task: typed.task, is_new: !old, rearm: "rearm" in typed },
      max_repeats: wholeNumber(typed.max_repeats),
      max_backfill: wholeNumber(typed.max_backfill),
      [typed.kind]: typed.kind === "cadence" ? readCadence(typed.cadence) : typed[typed.kind],
      ...task.read(),
    };
  }

  async function look() {
    const mine = {};
    latest = mine;
    const content = await (node.matches(":valid")
      ? slotsFor(body)
      : muted("They show here once the id, the task and the time are filled in."));
    if (latest === mine) patch(preview, [html("h2", {}, "Next slots"), content]);
  }

  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(look, PREVIEW_AFTER_MS);
  }

  const onsubmit = submitting(async () => {
    const { id, warning } = await post("dashboard/api/schedule-form", body());
    notify(`Saved ${id}. ${warning ?? ""}`, warning ? "warn" : "good");
    go("schedule", { id });
  });

  const node = html(
    "form",
    { class: "card form", "data-key": Math.random(), "data-own": true, onsubmit, oninput },
    field("Schedule id", { name: "id", value: old?.id, required: true, readonly: Boolean(old) }),
    task.nodes,
    html(
      "fieldset",
      { class: "pairs" },
      html("legend", {}, "When"),
      triggerFields(options),
      field("Time zone", { name: "timezone", value: options.timezone, list: "zones" }),
      suggestions("zones", ["UTC", ...Intl.supportedValuesOf("timeZone")]),
    ),
    old?.definition?.kind === "once" &&
      old.status === "finished" &&
      html("label", { class: "inline" }, input({ type: "checkbox", name: "rearm" }), "Fire again"),
    moreOptions(options),
    preview,
    html("div", { class: "actions" }, html("button", { class: "primary" }, "Save the schedule")),
  );
  look();
  return node;
}

async function slotsFor(body) {
  try {
    const { trigger, slots, timezone, warning } = await post(
      "dashboard/api/schedule-form/preview",
      body(),
    );
    return [
      muted(trigger),
      slots.length ? slotList(slots, timezone) : html("p", {}, "It would not run again."),
      warning && callout("warn", warning),
    ];
  } catch (error) {
    return html("p", { class: "error" }, error.message);
  }
}

function readCadence(text) {
  try {
    return parseJson(text || "{}");
  } catch (error) {
    throw invalid("cadence", `is not valid JSON. (${error.message})`);
  }
}

// The kind, and one field that takes the name of that option, so that its errors find it.
function triggerFields(options) {
  const place = html("div", {});
  function show(name) {
    const [, label, placeholder] = TRIGGERS[name];
    const value = name === "cadence" ? JSON.stringify(options[name]) : options[name];
    place.replaceChildren(field(label, { name, value, placeholder, required: name !== "cadence" }));
  }
  const value = Object.keys(TRIGGERS).find((name) => name in options) ?? "cron";
  const kinds = Object.entries(TRIGGERS).map(([name, [text]]) => [name, text]);
  const oninput = (event) => show(event.target.value);
  show(value);
  return [labelled("Kind", select({ name: "kind", value, oninput }, kinds)), place];
}

function moreOptions(options) {
  const choices = Object.entries(CHOICES).map(([name, [label, ...values]]) => {
    const pairs = values.map((value) => [value, value]);
    return labelled(label, select({ name, value: options[name] }, pairs));
  });
  const texts = Object.entries(OPTIONS).map(([name, [label, placeholder]]) =>
    field(label, { name, value: options[name], placeholder }),
  );
  const isUsed = Object.keys({ ...CHOICES, ...OPTIONS }).some((name) => name in options);
  return html(
    "details",
    { open: isUsed },
    html("summary", {}, "More options"),
    html("div", { class: "pairs" }, choices, texts),
  );
}
