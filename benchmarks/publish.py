"""Rewrites the figures in docs/performance.md, and its chart, from saved results."""

import sys
from collections import defaultdict
from pathlib import Path

from benchmarks import report
from benchmarks.chart import chart
from benchmarks.process import ROOT
from benchmarks.results import Figure, Results, SuiteResult
from benchmarks.runner import suite_order
from benchmarks.systems import DISPATCHER
from benchmarks.tally import BenchmarkFailed

BEGIN = "<!-- From here to the closing comment is written by `make bench ARGS=--publish`. -->"
END = "<!-- End of the generated part. -->"
_HEADROOM = 0.5
_SHARDS = 1, 3, 10

Suites = dict[str, SuiteResult]


def _figure(suites: Suites, suite: str, name: str) -> Figure | None:
    figures = suites[suite].figures if suite in suites else []
    return next((figure for figure in figures if figure.name == name), None)


def _conditions(suites: Suites) -> list[str]:
    names = defaultdict(list)
    for name, suite in suites.items():
        met = suite.conditions
        names[f"{met.date} on {met.machine}; {met.software}; rounds: {met.rounds}"].append(name)
    if len(names) == 1:
        return [f"Measured {conditions}." for conditions in names]
    return [f"Measured {conditions} ({', '.join(each)})." for conditions, each in names.items()]


def _peers_ahead(suites: Suites) -> list[str]:
    rows = []
    for figure in (figure for suite in suites.values() for figure in suite.figures):
        if (ours := figure.median(DISPATCHER.name)) is None:
            continue
        # Of the figures that compare systems, rates are the ones where more is better.
        sign = 1 if figure.unit.endswith("/s") else -1
        medians = {name: figure.median(name) for name in figure.cells}
        ahead = [
            n for n, theirs in medians.items() if theirs is not None and sign * theirs > sign * ours
        ]
        if ahead:
            rows.append([figure.name, ", ".join(ahead)])
    if not rows:
        return []
    return ["### Where a peer is ahead", report.table(["Figure", "Better median than ours"], rows)]


def _projection(suites: Suites) -> list[str]:
    figure = _figure(suites, "endurance", "Redis CPU, whole life")
    cost = next(iter(figure.cells.values())).median if figure else None
    if cost is None:
        return []
    each = _HEADROOM * 1e6 / cost
    rows = ([str(shards), f"{round(each * shards, -3):,.0f}"] for shards in _SHARDS)
    return [
        "### Projection: what one Redis can carry",
        "This is arithmetic, not a measurement. It divides half of one core, which leaves room for"
        " bursts, persistence and replicas, by the whole-life Redis CPU of a run (suite"
        " `endurance`), and gives each Cluster shard a namespace of its own.",
        report.table(["Shards", "Projected runs/s"], rows),
    ]


def _versions(suites: Suites) -> list[str]:
    rows = {row: None for suite in suites.values() for row in suite.versions.items()}
    return ["### Versions", report.table(["System", "Packages"], rows)] if rows else []


def publish(source: Path, docs: Path = ROOT / "docs") -> None:
    results = Results.load(source)
    if not results.suites:
        raise BenchmarkFailed(f"{source} holds no results: run `make bench` first")
    suites = {name: results.suites[name] for name in sorted(results.suites, key=suite_order)}
    page = docs / "performance.md"
    before, _, rest = page.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise BenchmarkFailed(f"{page} must contain the lines {BEGIN} and {END}")

    parts = _conditions(suites)
    rate, cost = _figure(suites, "drain", "Drain of no-ops"), _figure(suites, "drain", "Redis CPU")
    if rate and cost:
        (docs / "performance.svg").write_text(chart(rate, cost))
        parts.append("![Drain rate and Redis CPU a run, by system](performance.svg)")
    parts += ["### Targets", report.target_table(suites.values()), *_peers_ahead(suites)]
    parts += [report.suite_section(name, suite) for name, suite in suites.items()]
    parts += [*_projection(suites), *_versions(suites)]
    parts.append("Every sample is in [performance.json](performance.json).")
    page.write_text("\n\n".join([before + BEGIN, *parts, END + after]))
    Results(suites=suites).save(docs / "performance.json")

    for name, suite in suites.items():
        for caveat in report.caveats(suite.conditions):
            print(f"Warning, also shown on the page: {name}: {caveat}", file=sys.stderr)
    print(f"Wrote {page}, with its chart and samples.")
