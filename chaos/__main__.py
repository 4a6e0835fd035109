"""`make chaos ARGS="--help"`"""

import argparse
import asyncio
import json
import secrets
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

from chaos.backends import TOPOLOGIES
from chaos.faults import SELDOM, WEIGHTS, possible_faults
from chaos.mutants import MUTANTS
from chaos.trial import Report, Trial
from chaos.violation import Violation

_SHOWN_OF_A_KIND = 3
_EVENTS_SHOWN = 6
_TRIES_FOR_A_MUTANT = 5


def main() -> int:
    parser = argparse.ArgumentParser("make chaos", description="Check the guarantees under faults.")
    parser.add_argument("--seed", type=int, nargs="+", help="one trial for each (default: random)")
    parser.add_argument("--runs", type=int, default=100_000, help="at least, in each trial")
    parser.add_argument("--faults", type=int, default=100, help="at least, in each trial")
    parser.add_argument("--only", nargs="+", choices=WEIGHTS, help="the kinds of fault to use")
    parser.add_argument(
        "--mutants", nargs="*", choices=MUTANTS, help="show that broken copies are reported"
    )
    parser.add_argument("--mixed", action="store_true", help="half of the fleet is release 1")
    parser.add_argument("--topology", choices=TOPOLOGIES, default="single", help="of Redis")
    options = parser.parse_args()
    if options.mixed and options.topology != "single":
        parser.error("--mixed needs --topology single: release 1 cannot wait for replicas.")
    possible = possible_faults(options.topology, mixed=options.mixed)
    if impossible := set(options.only or ()).difference(possible):
        parser.error(f"This trial cannot have {min(impossible)}. It has {', '.join(possible)}.")
    seeds = options.seed or [secrets.randbelow(10**6)]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the fleet is ended too
    if options.mutants is not None:
        missed = [name for name in options.mutants or MUTANTS if not _catch(name, seeds[0])]
        return int(bool(missed))

    reports = []
    for seed in seeds:
        folder = Path(tempfile.mkdtemp(prefix=f"dispatcher-chaos-{seed}-"))
        print(f"Seed {seed}: running", flush=True)
        kinds = options.only or possible
        trial = Trial(
            seed,
            options.runs,
            options.faults,
            folder,
            kinds,
            mixed=options.mixed,
            topology=options.topology,
        )
        reports.append(report := asyncio.run(trial.run()))
        _print_totals(f"Seed {seed}", [report])
        _print_violations(report.violations)
        if report.violations:
            print(f"The journals and logs are in {folder}")
        else:
            shutil.rmtree(folder)
    if len(reports) > 1:
        _print_totals("In all", reports)
    return int(any(report.violations for report in reports))


def _catch(name: str, first_seed: int) -> bool:
    """Whether a fault hits the gap is a matter of timing, so a mutant gets several seeds."""
    mutant = MUTANTS[name]
    faults = 1 if SELDOM.issuperset(mutant.faults) else 25
    for seed in range(first_seed, first_seed + _TRIES_FOR_A_MUTANT):
        with tempfile.TemporaryDirectory(prefix="dispatcher-mutant-") as scratch:
            source = mutant.build(Path(scratch, "source"))
            trial = Trial(
                seed, 80 * faults, faults, Path(scratch, "logs"), mutant.faults, source, patience=30
            )
            report = asyncio.run(trial.run())
        _print_totals(f"Without the {name}, seed {seed}", [report])
        if found := [x for x in report.violations if x.kind == mutant.expected]:
            _print_violations([max(found, key=lambda violation: bool(violation.events))])
            return True
        _print_violations(report.violations)
    print(f"The checker did NOT report {mutant.expected} without the {name}.")
    return False


def _print_totals(title: str, reports: list[Report]) -> None:
    faults = sum((report.faults for report in reports), Counter[str]())
    facts = sum((report.facts for report in reports), Counter[str]())
    print(
        f"{title}: {sum(report.runs for report in reports):,} runs, {faults.total():,} faults, "
        f"{sum(len(report.violations) for report in reports):,} violations, "
        f"{sum(report.seconds for report in reports):.0f} s"
    )
    longest = {f"longest_{x}_ms": max(r.longest[x] for r in reports) for x in reports[0].longest}
    for counts in filter(None, (faults, facts, longest)):
        print("  " + ", ".join(f"{name} {n:,}" for name, n in sorted(counts.items())), flush=True)


def _print_violations(violations: list[Violation]) -> None:
    shown = Counter[str]()
    for violation in violations:
        shown[violation.kind] += 1
        if shown[violation.kind] <= _SHOWN_OF_A_KIND:
            print(f"  {violation.kind}: {violation.text[:400]}")
            for event in violation.events[:_EVENTS_SHOWN]:
                print(f"    {json.dumps(event)[:2000]}")
    for kind, count in shown.items():
        if count > _SHOWN_OF_A_KIND:
            print(f"  {kind}: {count - _SHOWN_OF_A_KIND:,} more")


if __name__ == "__main__":
    sys.exit(main())
