// Finding runs, a page at a time, with retry and cancel in bulk.

import { mayAct } from "../api.js";
import { actButton } from "../dialogs.js";
import { html } from "../dom.js";
import { count, duration, millis, plural, sum } from "../format.js";
import { actionFor, mendButton, mendMatching, mendSelected } from "../mending.js";
import { whyItStillRuns, whyItWaits } from "../pending.js";
import { go, href, redraw, reload } from "../routes.js";
import {
  advance,
  describeFilter,
  filterOf,
  isUnfinished,
  meaningOf,
  NARROWING,
} from "../search.js";
import {
  badge,
  callout,
  code,
  errorText,
  filters,
  formLink,
  heading,
  link,
  muted,
  pager,
  progressBar,
  runLink,
  scheduleLink,
  subline,
  table,
  tabs,
  typedIn,
  when,
} from "../widgets.js";
import { totalOf } from "./failures.js";

const STATUSES = ["failed", "lost", "retrying", "running", "waiting", "succeeded", "cancelled"];
const FIELDS = {
  q: [
    "Search",
    "A run's id, a key, a time such as 2027-01-31 14:05, or text in arguments or errors",
  ],
  ...NARROWING,
};

export async function load(params, { state, data }) {
  try {
    const meaning = data?.meaning ?? (await meaningOf(params));
    if (meaning === "id") {
      location.replace(href("run", { id: params.q }));
      return null;
    }
    const filter = filterOf(params, meaning);
    const before = data?.scan && { ...data.scan, isStopped: state.isStopped };
    const scan = await advance(before, filter, params.cursor);
    state.hasMore = isUnfinished(scan) && !state.isStopped;
    return { meaning, filter, scan };
  } catch (error) {
    // The filter stays on screen, to be mended.
    if (error.status === 422) return { problems: error.fields, message: error.message };
    throw error;
  }
}

export function render(data, view) {
  const { params, status } = view;
  const tab = (each, title) => [
    title,
    href("runs", { ...params, status: each, cursor: null }),
    each === params.status,
  ];
  return [
    heading("Runs", null, formLink("start", { task: params.task }, "Start a run")),
    html(
      "div",
      { class: "finder" },
      filters("runs", params, FIELDS, ["status", "cause"], "Search"),
    ),
    tabs("Status", [
      tab(undefined, "all"),
      ...STATUSES.map((each) => tab(each, [each, " ", muted(count(totalOf(each, status)))])),
    ]),
    data.scan ? results(data, view) : refusal(data),
  ];
}

function refusal({ problems, message }) {
  const labelOf = (name) => [FIELDS[name === "search" ? "q" : name] ?? name].flat()[0];
  const lines = Object.entries(problems).map(([name, text]) => `${labelOf(name)}: ${text}`);
  return html("p", { class: "callout bad", role: "alert" }, lines.join(" ") || message);
}

function results({ meaning, filter, scan }, view) {
  const { params, state, status } = view;
  const { items, cursor, hint } = scan;
  const isFiltered = Object.keys(describeFilter(filter)).length > 0;
  const action = mayAct() && actionFor(params.status);
  const nothing = isUnfinished(scan)
    ? "None among the runs searched so far."
    : `No ${params.status ?? ""} runs${isFiltered ? " match" : ""}.`;
  state.selected ??= new Set();
  return [
    explanation(meaning, filter, params),
    (scan.slices > 1 || isUnfinished(scan)) && scanProgress(scan, view),
    html(
      "section",
      { class: "card", "data-key": "runs" },
      action && (items.length > 0 || cursor) && bulkBar(action, items, isFiltered, view),
      table(items, (run) => run.id, layout(action, state, status), nothing + hint),
    ),
    pager("runs", params, !isUnfinished(scan) && cursor),
  ];
}

function explanation(meaning, filter, params) {
  const asText = link("runs", { ...params, as: "text", cursor: null }, "Search for it as text");
  const { From, To } = describeFilter(filter);
  const period = meaning === "time" && `from ${From} to ${To}`;
  const ungrouped = link("runs", { ...params, cause: null, cursor: null }, "Show any error");
  return [
    meaning === "key" && callout("plain", "The runs with this key. ", asText),
    period && callout("plain", `The runs that ended, started or are due ${period}. `, asText),
    params.cause && callout("plain", "Only one group of failures is shown. ", ungrouped),
  ];
}

function scanProgress(scan, { params, state, status }) {
  const total = params.status
    ? totalOf(params.status, status)
    : sum(Object.values(status.runs), (number) => number);
  function toggle() {
    state.isStopped = !state.isStopped;
    state.hasMore = !state.isStopped;
    redraw();
    if (state.hasMore) reload();
  }
  const searched = `${count(scan.lookedAt)} of ${plural(Math.max(total, scan.lookedAt), "run")}`;
  const content = isUnfinished(scan)
    ? [
        html("progress", { "aria-label": "Searched", value: scan.lookedAt, max: total }),
        `${state.isStopped ? "Stopped after" : "Searched"} ${searched}.`,
        html("button", { onclick: toggle }, state.isStopped ? "Go on" : "Stop"),
      ]
    : [
        `Searched ${plural(scan.lookedAt, "run")}. Newer ones are not added by themselves.`,
        html("button", { onclick: () => go("runs", params) }, "Search again"),
      ];
  return html("div", { class: "scan", "data-key": "scan" }, content);
}

export const statusBadge = (run) =>
  badge(
    run.cancel_requested
      ? "stopping"
      : run.retrying && run.status === "waiting"
        ? "retrying"
        : run.status,
  );

function timeOf(run) {
  if (run.status === "waiting") return [muted("due "), when(run.due_at)];
  if (run.status === "running") return [muted("started "), when(run.started_at)];
  const took = run.started_at && Math.max(0, millis(run.ended_at) - millis(run.started_at));
  return [when(run.ended_at), took != null && subline(`took ${duration(took)}`)];
}

export const runColumns = (status) => [
  ["Run", (run) => [html("strong", {}, run.task), subline(runLink(run.id))], "main"],
  ["Status", statusBadge, "tight"],
  ["Details", (run) => details(run, status), "wide"],
  ["Queue", (run) => [run.queue, run.schedule_id && subline(scheduleLink(run.schedule_id))]],
  ["Attempts", (run) => count(run.attempts), "number"],
  ["When", timeOf, "tight"],
  ["Actions", mendButton, "buttons"],
];

const layout = (action, state, status) => [
  action && ["Select", (run) => checkbox(`Select run ${run.id}`, [run.id], state), "check"],
  ...runColumns(status),
];

function details(run, status) {
  const pending = whyItStillRuns(run, status) ?? whyItWaits(run, status);
  return [
    errorText(run.error),
    pending && html("div", { class: "clamp" }, pending),
    run.progress && progressBar(run.progress),
    run.key && html("div", { class: "subline clamp" }, "key ", code(run.key)),
    run.args && html("div", { class: "subline clamp" }, code(run.args)),
    run.omitted.includes("args") && subline("large arguments"),
  ];
}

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

// It takes the filter from the fields, since that is the one on screen, Enter or no Enter.
async function mendWhatIsTyped({ params, data }) {
  const typed = typedIn(document.querySelector(".finder form"));
  const isEdited = Object.keys(typed).some((name) => typed[name] !== (params[name] ?? ""));
  const shown = isEdited ? { status: params.status, cause: params.cause, ...typed } : params;
  const meaning = isEdited ? await meaningOf(shown) : data.meaning;
  if (isEdited) go("runs", shown);
  if (meaning === "id") return null;
  const filter = filterOf(shown, meaning);
  return mendMatching(filter, describeFilter(filter));
}

function bulkBar(action, items, isFiltered, view) {
  const { state } = view;
  const chosen = items.filter((run) => state.selected.has(run.id));
  async function mendChosen() {
    const outcome = await mendSelected(action, chosen);
    if (outcome) select([...state.selected], false, state);
    return outcome;
  }
  const all = `${action.verb} all ${isFiltered ? "that match" : view.params.status}`;
  const ids = items.map((run) => run.id);
  return html(
    "header",
    {},
    html(
      "label",
      { class: "inline" },
      checkbox("Select this page", ids, state),
      chosen.length
        ? `${count(chosen.length)} selected; the list stands still meanwhile`
        : "Select this page",
    ),
    chosen.length
      ? actButton(`${action.verb} selected`, null, mendChosen, "primary")
      : actButton(all, null, () => mendWhatIsTyped(view)),
  );
}
