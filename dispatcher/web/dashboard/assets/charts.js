// SVG charts. Positions are percentages, so a chart fits any width without being measured.

import { html, svg } from "./dom.js";
import { offset, wallClock } from "./format.js";

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const TIME_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n * SECOND, n * MINUTE]),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14, 30, 90, 365].map((n) => n * DAY),
].sort((a, b) => a - b);

export const at = (share) => `${(share * 100).toFixed(3)}%`;
export const tip = (text) => svg("title", {}, text);

// A scale maps a value to its share of the width or height, and lists its `ticks`.
export function timeScale(from, to, zone) {
  const step = timeStep((to - from) / 5);
  const part = step >= DAY ? [5, 10] : to - from > DAY ? [5, 16] : [11, step >= MINUTE ? 16 : 19];
  const shift = Date.parse(`${wallClock(from, zone)}Z`.replace(" ", "T")) - from + (from % 1000);
  const ticks = [];
  for (let time = Math.ceil((from + shift) / step) * step - shift; time <= to; time += step) {
    ticks.push([time, wallClock(time, zone).slice(...part)]);
  }
  return Object.assign((time) => (time - from) / (to - from), { ticks, zone: offset(to, zone) });
}

export const timeStep = (least) => TIME_STEPS.find((step) => step >= least) ?? least;

export function numberStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((n) => n * power).find((step) => step >= least);
}

export function linearScale(most, stepFor, label) {
  const step = stepFor(most / 4);
  const steps = Math.ceil(most / step);
  const ticks = Array.from({ length: steps + 1 }, (_, i) => [i * step, i ? label(i * step) : "0"]);
  return Object.assign((value) => 1 - value / (steps * step), { ticks });
}

export function durationLogScale(least, most, label) {
  const share = (ms) => 1 - Math.log(Math.max(ms, least) / least) / Math.log(most / least);
  const ticks = [];
  for (const step of TIME_STEPS.filter((ms) => ms >= least && ms <= most)) {
    if (!ticks.length || share(ticks.at(-1)[0]) - share(step) > 0.12)
      ticks.push([step, label(step)]);
  }
  return Object.assign(share, { ticks });
}

export const box = (left, right, top, bottom, kind, ...children) =>
  svg(
    "rect",
    { x: at(left), width: at(right - left), y: at(top), height: at(bottom - top), class: kind },
    children,
  );

export const segment = (x1, y1, x2, y2, kind) =>
  svg("line", { x1: at(x1), y1: at(y1), x2: at(x2), y2: at(y2), class: kind });

export const dot = (x, y, radius, kind, ...children) =>
  svg("circle", { cx: at(x), cy: at(y), r: radius, class: kind }, children);

export const line = (points, kind) =>
  points.slice(1).map((point, i) => segment(...points[i], ...point, kind));

export const legend = (entries) =>
  html(
    "ul",
    { class: "legend" },
    Object.entries(entries).map(([name, tone]) => html("li", { class: tone }, name)),
  );

// Axes around `marks`. `summary` is what a screen reader says in place of the picture.
export function plot({ x, y, summary, kind = "", note }, ...marks) {
  return html(
    "div",
    { class: `plot ${kind}` },
    svg(
      "svg",
      { role: "img", "aria-label": summary },
      svg(
        "g",
        {},
        y.ticks.map(([value, text]) => [
          segment(0, y(value), 1, y(value), "grid"),
          svg("text", { x: -8, y: at(y(value)), class: "y" }, text),
        ]),
      ),
      svg(
        "g",
        {},
        x.ticks.map(([time, text]) =>
          svg("text", { x: at(x(time)), y: "100%", dy: 20, class: "x" }, text),
        ),
      ),
      svg("text", { x: -24, y: "100%", dy: 16, class: "y zone-name" }, x.zone),
      marks.map((layer) => svg("g", {}, layer)),
      note && svg("text", { x: "50%", y: "38%", class: "note" }, note),
    ),
  );
}
