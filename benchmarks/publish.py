"""Rewrites the figures in docs/performance.md, and its chart, from saved results."""

import sys
from collections import defaultdict
from pathlib import Path

from benchmarks import report
from benchmarks.chart import chart
from benchmarks.process import ROOT
from benchmarks.results import Figure, Results, SuiteResult
from benchmarks.runner import suite_names
from benchmarks.systems import DISPATCHER
from benchmarks.tally import BenchmarkFailed

BEGIN = "<!-- From here to the closing comment is written by `make bench ARGS=--publish`. -->"
END = "<!-- End of the generated part. -->"
# The figures that get a table on the page, by suite. The others are there only through targets.
_HEADLINES = {
    "Draining a queue": {
        "drain": ["Drain of no-ops", "Redis CPU", "Waiting run"],
        "io": ["Drain with 10 ms of I/O"],
    },
    "Enqueuing": {
        "drain": ["Single enqueues", "Bulk enqueue", "64 callers", "Redis CPU with 64 callers"]
    },
    "Steady state": {"steady": ["Mixed work, started in time"]},
    "Starting on time": {
        "latency": ["Start delay, median", "Start delay, p99", "Delayed, p99", "Scheduled, median"]
    },
}

Suites = dict[str, SuiteResult]


def _figure(suites: Suites, suite: str, name: str) -> Figure | None:
    figures = suites[suite].figures if suite in suites else []
    return next((figure for figure in figures if figure.name == name), None)


def _conditions(suites: Suites) -> list[str]:
    """One sentence, if the figures were taken in one go."""
    names = defaultdict(list)
    for name, suite in suites.items():
        names[f"{suite.conditions.machine}, with {suite.conditions.software}"].append(name)
    dates = sorted({suite.conditions.date for suite in suites.values()})
    when = " to ".join(dict.fromkeys([dates[0], dates[-1]]))
    minutes = sum(suite.conditions.seconds for suite in suites.values()) / 60
    places = [
        f"{place} ({', '.join(each)})" if len(names) > 1 else place for place, each in names.items()
    ]
    return [f"Measured {when}, in {minutes:.0f} minutes, on {'; and on '.join(places)}."]


def _doubts(suites: Suites) -> list[str]:
    """What a reader must know before trusting the page. A whole, quiet run has none."""
    names = defaultdict(list)
    for name in suite_names():
        if name not in suites:
            names["not run"].append(name)
    for name, suite in suites.items():
        failures = report.failures(suite.figures)
        if suite.failed:
            failures.append(f"failed: {report.plain(suite.failed)}")
        for doubt in *report.caveats(suite.conditions), *failures:
            names[doubt].append(name)
    return [f"{', '.join(f'`{name}`' for name in each)}: {doubt}" for doubt, each in names.items()]


def _headlines(suites: Suites) -> list[str]:
    parts = []
    for title, wanted in _HEADLINES.items():
        found = [_figure(suites, suite, name) for suite, names in wanted.items() for name in names]
        if figures := [figure for figure in found if figure]:
            parts += [f"### {title}", report.figure_table(figures)]
    return parts


def _peers_ahead(suites: Suites) -> list[str]:
    rows = []
    for figure in (figure for suite in suites.values() for figure in suite.figures):
        if (ours := figure.median(DISPATCHER.name)) is None:
            continue
        # Of the figures that compare systems, rates are the ones where more is better.
        sign = -1 if figure.unit.endswith("/s") else 1
        ahead = sorted(
            (sign * cell.median, f"{name} {report.number(cell.median)}")
            for name, cell in figure.cells.items()
            if cell.median is not None and sign * cell.median < sign * ours
        )
        if ahead:
            theirs = "; ".join(text for _, text in ahead)
            rows.append([f"{figure.name} ({figure.unit})", report.number(ours), theirs])
    if not rows:
        return []
    return ["### Where a peer is ahead", report.table(["Figure", "Dispatcher", "Ahead"], rows)]


def _versions(suites: Suites) -> list[str]:
    rows = {row: None for suite in suites.values() for row in suite.versions.items()}
    return ["### Versions", report.table(["System", "Packages"], rows)] if rows else []


def publish(source: Path, docs: Path = ROOT / "docs") -> None:
    saved = Results.load(source).suites
    suites = {name: saved[name] for name in suite_names() if name in saved}
    if not suites:
        raise BenchmarkFailed(f"{source} holds no results: run `make bench` first")
    page = docs / "performance.md"
    before, _, rest = page.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise BenchmarkFailed(f"{page} must contain the lines {BEGIN} and {END}")

    parts = _conditions(suites)
    if doubts := _doubts(suites):
        parts.append("\n".join(f"- {doubt}" for doubt in doubts))
    rate, cost = _figure(suites, "drain", "Drain of no-ops"), _figure(suites, "drain", "Redis CPU")
    if rate and cost:
        (docs / "performance.svg").write_text(chart(rate, cost))
        parts.append("![Drain rate and Redis CPU a run, by system](performance.svg)")
    parts += [*_headlines(suites), *_peers_ahead(suites)]
    parts += ["### Targets", report.target_table(suites.values()), *_versions(suites)]
    page.write_text("\n\n".join([before + BEGIN, *parts, END + after]))
    Results(suites=suites).save(docs / "performance.json")

    for doubt in doubts:
        print(f"Warning, also shown on the page: {doubt}", file=sys.stderr)
    print(f"Wrote {page}, with its chart and samples.")
