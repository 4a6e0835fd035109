// The overview's charts. A span is the runs that ended in one `step` of time; `x` is their scale.

import { box, dot, line, linearScale, numberStep, plot, timeStep, tip } from "./charts.js";
import { compact, count, duration, millis, now, stamp } from "./format.js";

export function throughput({ spans, step }, x) {
  const total = ({ counts }) => Object.values(counts).reduce((a, b) => a + b);
  const most = Math.max(...spans.map(total));
  const [unit, unitMs] =
    (most * 1000) / step >= 2 ? ["s", 1000] : step < 600_000 ? ["min", 60_000] : ["h", 3_600_000];
  const rate = (runs) => (runs * unitMs) / step;
  const y = linearScale(
    Math.max(rate(most), 4),
    numberStep,
    (value) => `${compact(value)}/${unit}`,
  );
  const bars = spans.map((span) => {
    const [left, right] = [0.1, 0.9].map((share) => x(millis(span.start) + share * step));
    const text = `${stamp(span.start)}: ${Object.entries(span.counts)
      .map(([name, number]) => `${count(number)} ${name}`)
      .join(", ")}`;
    const { failed, lost, cancelled } = span.counts;
    const part = (from, to, kind) =>
      to > from && box(left, right, y(rate(to)), y(rate(from)), `mark ${kind}`, tip(text));
    // Failures come last and have an outline, so that one among thousands still shows.
    return [
      part(failed + lost + cancelled, total(span), "good"),
      part(failed + lost, failed + lost + cancelled, "plain"),
      part(0, failed + lost, "bad urgent"),
    ];
  });
  const trimmed = spans
    .filter((span) => !span.is_complete)
    .map(({ start }) =>
      box(
        x(millis(start)),
        x(millis(start) + step),
        0,
        1,
        "zone plain",
        tip("Retention has removed the successes of this time."),
      ),
    );
  const summary = `Runs ended over time. At most ${compact(rate(most))} per ${unit}.`;
  return plot({ x, y, summary, note: !most && "No run ended in this time" }, trimmed, bars);
}

export function lateness({ spans, step }, x, longest) {
  const measured = spans.filter((span) => span.worst_delay_ms != null);
  const worst = Math.max(0, ...measured.map((span) => span.worst_delay_ms));
  const y = linearScale(Math.max(worst, longest, 20), timeStep, duration);
  const series = (name, tone) => {
    const points = measured.map((span) => [x(millis(span.start) + step / 2), y(span[name])]);
    const label = (span) =>
      `${stamp(span.start)}: median ${duration(span.median_delay_ms)}, worst ${duration(span.worst_delay_ms)}`;
    // A line across a long quiet time would show delays that no run had.
    const isUnbroken = (_, i) =>
      millis(measured[i + 1].start) - millis(measured[i].start) <= 3 * step;
    return [
      line(points, `trace ${tone}`).filter(isUnbroken),
      points.map((point, i) => dot(...point, 2.5, `mark ${tone}`, tip(label(measured[i])))),
    ];
  };
  // Runs that never start appear in no sample, so the oldest of them is drawn as it has aged.
  const since = Math.max(now() - longest, millis(spans[0].start));
  const ageing = [
    [x(since), y(longest - (now() - since))],
    [Math.min(1, x(now())), y(longest)],
  ];
  return plot(
    {
      x,
      y,
      summary: `Delay from due to started. At worst ${duration(worst)}.`,
      note: !measured.length && !longest && "No run started in this time",
    },
    series("worst_delay_ms", "odd"),
    series("median_delay_ms", "accent"),
    longest > 0 && line(ageing, "trace dashed warn"),
  );
}
