// Runs of one status, a page at a time, with retry and cancel in bulk.

import { get } from "../api.js";
import { acting } from "../dialogs.js";
import { html } from "../dom.js";
import { count, duration, millis } from "../format.js";
import { actionFor, mendButton, mendMany, mendMatching } from "../mending.js";
import { go, href, redraw } from "../routes.js";
import {
  code,
  field,
  filters,
  heading,
  muted,
  pager,
  progressBar,
  runLink,
  scheduleLink,
  subline,
  table,
  tabs,
  when,
} from "../widgets.js";

const PAGE = 50;
const STATUSES = ["failed", "lost", "running", "waiting", "succeeded", "cancelled"];
const FILTERS = { task: "Task", queue: "Queue", schedule: "Schedule", parent: "Parent" };
const TIMES = { waiting: ["Due", "due_at"], running: ["Started", "started_at"] };

// With no status given, the first that has a matching run is shown: trouble comes first.
export async function load({ status, task, queue, schedule, parent, cursor }, fleet) {
  const narrowed = { task, queue, schedule, parent };
  const candidates = status ? [status] : STATUSES.filter((each) => fleet.runs[each] > 0);
  let first;
  for (const each of candidates) {
    const filter = { status: each, ...narrowed };
    const page = {
      ...(await get("dashboard/api/runs", { ...filter, cursor, limit: PAGE })),
      filter,
    };
    if (page.items.length) return page;
    first ??= page;
  }
  return first ?? { items: [], filter: { status: STATUSES[0], ...narrowed } };
}

export function render({ items, cursor, filter, hint = "" }, view) {
  const { state, status: fleet } = view;
  const { status } = filter;
  if (!view.params.status) {
    // From now on the list stays on this status, whatever the runs do.
    view.params = filter;
    history.replaceState(null, "", href("runs", filter));
  }
  const isFiltered = Object.keys(FILTERS).some((name) => filter[name]);
  const action = actionFor(status);
  const isCutShort = cursor && items.length < PAGE;
  state.selected ??= new Set();
  return [
    heading("Runs", null, opener()),
    html(
      "div",
      { class: "toolbar" },
      tabs(
        "Status",
        STATUSES.map((each) => [
          [each, " ", muted(count(fleet.runs[each]))],
          href("runs", { ...filter, status: each }),
          each === status,
        ]),
      ),
      filters("runs", filter, FILTERS, { status }),
    ),
    html(
      "section",
      { class: "card" },
      action && (items.length > 0 || cursor) && bulkBar(action, items, filter, isFiltered, state),
      table(
        items,
        (run) => run.id,
        layout(status, action, state),
        (cursor
          ? "None among the runs searched so far."
          : `No ${status} runs${isFiltered ? " match" : ""}.`) + hint,
      ),
    ),
    pager("runs", { ...view.params, status }, cursor, isCutShort ? "Search further" : "Next page"),
  ];
}

function opener() {
  function onsubmit(event) {
    event.preventDefault();
    go("run", { id: event.target.elements.run.value.trim() });
  }
  return html(
    "form",
    { class: "filters", onsubmit },
    field("Run id", { name: "run", required: true }),
    html("button", {}, "Open"),
  );
}

function layout(status, action, state) {
  const [timeTitle, time] = TIMES[status] ?? ["Ended", "ended_at"];
  const took = (run) => duration(run.started_at && millis(run.ended_at) - millis(run.started_at));
  return [
    action && ["Select", (run) => checkbox(`Select run ${run.id}`, [run.id], state), "check"],
    ["Run", (run) => [html("strong", {}, run.task), subline(runLink(run.id))], "main"],
    ["Details", details, "wide"],
    ["Queue", (run) => [run.queue, run.schedule_id && subline(scheduleLink(run.schedule_id))]],
    ["Attempts", (run) => count(run.attempts), "number"],
    [timeTitle, (run) => when(run[time]), "tight"],
    !TIMES[status] && ["Took", took, "number"],
    action && ["Actions", mendButton, "buttons"],
  ].filter(Boolean);
}

const details = (run) => [
  run.error && html("div", { class: "error clamp" }, run.error),
  run.wait_reason && html("div", { class: "clamp" }, run.wait_reason),
  run.progress && progressBar(run.progress),
  run.args && html("div", { class: "subline clamp" }, code(run.args)),
];

function select(ids, isOn, state) {
  for (const id of ids) state.selected[isOn ? "add" : "delete"](id);
  // Rows must not move while someone picks among them.
  state.held = state.selected.size > 0;
  redraw();
}

const checkbox = (label, ids, state) =>
  html("input", {
    type: "checkbox",
    "aria-label": label,
    checked: ids.length > 0 && ids.every((id) => state.selected.has(id)),
    onchange: (event) => select(ids, event.target.checked, state),
  });

function bulkBar(action, items, filter, isFiltered, state) {
  const ids = [...state.selected];
  async function mendSelected() {
    if (await mendMany(action, ids)) select(ids, false, state);
  }
  return html(
    "header",
    {},
    html(
      "label",
      { class: "inline" },
      checkbox(
        "Select this page",
        items.map((run) => run.id),
        state,
      ),
      ids.length
        ? `${count(ids.length)} selected; the list stands still meanwhile`
        : "Select this page",
    ),
    ids.length
      ? html(
          "button",
          { class: "primary", onclick: acting(mendSelected) },
          `${action.verb} selected`,
        )
      : html(
          "button",
          { onclick: acting(() => mendMatching(action, filter)) },
          `${action.verb} all ${isFiltered ? "that match" : filter.status}`,
        ),
  );
}
