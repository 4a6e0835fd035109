"""Measure Dispatcher, alone and beside its peers, on Redis servers started for the purpose."""

import argparse
import signal
import sys
from pathlib import Path

from benchmarks import report
from benchmarks.publish import publish
from benchmarks.results import Results
from benchmarks.runner import run_suite, suite_names
from benchmarks.systems import DISPATCHER, ENVIRONMENTS, FASTEST_PEERS, PEERS
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import FAILED_LOGS

_SYSTEMS = {system.key: system for system in (DISPATCHER, *PEERS)}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, known = parser.add_argument, suite_names()
    add("suites", nargs="*", metavar="SUITE", help=f"default: all of {', '.join(known)}")
    add("--short", action="store_true", help="the four fastest peers; by default, only `drain`")
    add("--only", metavar="A,B", help=f"systems to compare, of {', '.join(_SYSTEMS)}")
    add("--rounds", type=int, help="default: 3, or fewer in suites whose figures vary little")
    add("--scale", type=float, default=1, help="multiplies the amounts of work; default: 1")
    add("--json", type=Path, default=ENVIRONMENTS / "results.json", help="file to merge into")
    add("--publish", action="store_true", help="measure nothing; write the docs from that file")
    add("--show", action="store_true", help="measure nothing; print the tables of that file")
    arguments = parser.parse_args()

    arguments.suites = arguments.suites or (["drain"] if arguments.short else known)
    usual = (DISPATCHER, *(FASTEST_PEERS if arguments.short else PEERS))
    keys = arguments.only.lower().split(",") if arguments.only else [each.key for each in usual]
    for kind, given, valid in ("suite", arguments.suites, known), ("system", keys, _SYSTEMS):
        if unknown := [name for name in given if name not in valid]:
            parser.error(f"no {kind} is named {unknown[0]!r}; choose from {', '.join(valid)}")
    if (arguments.rounds is not None and arguments.rounds < 1) or not arguments.scale > 0:
        parser.error("--rounds and --scale must be above zero")
    arguments.systems = [system for key, system in _SYSTEMS.items() if key in keys]
    return arguments


def _measure(arguments: argparse.Namespace) -> bool:
    finished = []
    for name in arguments.suites:
        print(f"Running {name}", file=sys.stderr)
        suite = run_suite(name, arguments.systems, arguments.rounds, arguments.scale)
        finished.append(suite)
        results = Results.load(arguments.json)
        results.suites[name] = suite
        results.save(arguments.json)
        print(report.suite_section(name, suite), end="\n\n", flush=True)
    print(report.target_table(finished))
    minutes = sum(suite.conditions.seconds for suite in finished) / 60
    print(f"\nTook {minutes:.1f} minutes.")
    print(f"Saved in {arguments.json}. Logs of failed trials go to {FAILED_LOGS}.")
    return all(suite.passed for suite in finished)


def _show(arguments: argparse.Namespace) -> None:
    saved = Results.load(arguments.json).suites
    if not (names := [name for name in arguments.suites if name in saved]):
        raise BenchmarkFailed(f"{arguments.json} holds no results of these suites")
    print("\n\n".join(report.suite_section(name, saved[name]) for name in names))


def main() -> int:
    arguments = _arguments()
    # Children have their own sessions, so they end only if the trials get to unwind.
    for ending in signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.default_int_handler)
    try:
        if arguments.publish:
            publish(arguments.json)
            return 0
        if arguments.show:
            _show(arguments)
            return 0
        return 0 if _measure(arguments) else 1
    except BenchmarkFailed as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
