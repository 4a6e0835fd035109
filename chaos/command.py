"""The command line of a trial that has one mutant."""

import argparse
import asyncio
import secrets
import shutil
import signal
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chaos.mutants import Mutant


def run_trial(
    name: str,
    new_trial: Callable[..., Any],
    mutant: Mutant,
    damage: str,
    tally: Callable[[Any], str],
) -> int:
    parser = argparse.ArgumentParser(f"make chaos-{name}")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--mutant", action="store_true", help=damage)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the fleet is ended too

    folder = Path(tempfile.mkdtemp(prefix=f"dispatcher-{name}-{options.seed}-"))
    trial = new_trial(options.seed, options.faults, folder)
    if options.mutant:
        trial.kinds, trial.source = mutant.faults, mutant.build(folder / "source")
    violations, faults = asyncio.run(trial.run()), len(trial.history["fault"])
    print(f"Seed {options.seed}: {tally(trial)}, {faults} faults, {len(violations)} violations")
    for violation in violations[:20]:
        print(f"  {violation.kind}: {violation.text[:400]}")
    is_caught = any(violation.kind == mutant.expected for violation in violations)
    if has_failed := not is_caught if options.mutant else bool(violations):
        print(f"The journals and logs are in {folder}")
    else:
        shutil.rmtree(folder)
    return int(has_failed)
