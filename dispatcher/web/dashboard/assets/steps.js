// The steps and waits of a durable run, each with a bar on one axis of time.

import { box, tip } from "./charts.js";
import { html, svg } from "./dom.js";
import { count, duration, millis, now, stamp, words } from "./format.js";
import { badge, card, empty, errorText, link, muted, subline, table, when } from "./widgets.js";

const MOST_SHOWN = 200;
const THINNEST = 0.004;
const TONES = {
  succeeded: "good",
  failed: "bad",
  retrying: "warn",
  timed_out: "warn",
  waiting: "info",
  cancelled: "plain",
};

const startOf = (step) => millis(step.started_at);
const endOf = (step) => Math.max(startOf(step), millis(step.ended_at ?? now()));

export function stepsCard({ id, steps }) {
  const shown = steps.slice(-MOST_SHOWN);
  const hidden = steps.length - shown.length;
  const [first, last] = [Math.min(...shown.map(startOf)), Math.max(...shown.map(endOf))];
  const share = (time) => ((time - first) / (last - first || 1)) * (1 - THINNEST);

  function bar(step) {
    const [left, right] = [share(startOf(step)), share(endOf(step)) + THINNEST];
    const text = `From ${stamp(startOf(step))} to ${step.ended_at ? stamp(step.ended_at) : "now"}`;
    return svg(
      "svg",
      { width: "100%", height: 14, role: "img", "aria-label": text },
      box(left, right, 0.15, 0.85, `mark ${TONES[step.status]}`, tip(text)),
    );
  }

  const layout = [
    ["Step", (step) => title(step, id), "main"],
    ["Outcome", outcome],
    ["Timeline", bar, "wide"],
    ["Took", (step) => duration(endOf(step) - startOf(step)), "number"],
  ];
  return card(
    "Steps and waits",
    [
      hidden > 0 &&
        empty(`The first ${count(hidden)} are not shown. "dispatcher runs show" lists them all.`),
      table(shown, (_, index) => hidden + index, layout),
    ],
    muted(`${duration(last - first)} from ${stamp(first)}`),
  );
}

function title({ kind, name }, parent) {
  const hasChildren = kind === "call" || kind === "map";
  const text = name || words(kind);
  return [
    hasChildren ? link("runs", { parent, task: name }, text) : html("strong", {}, text),
    name && subline(words(kind)),
  ];
}

const outcome = ({ status, failures, error, ends_at }) => [
  badge(words(status), TONES[status]),
  ends_at && subline("ends ", when(ends_at)),
  failures > 0 && subline(`failures: ${count(failures)}`),
  errorText(error),
];
