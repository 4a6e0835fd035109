"""`make chaos-durable ARGS="--help"`"""

import argparse
import asyncio
import secrets
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from chaos.durable.trial import UNFENCED, Trial


def main() -> int:
    parser = argparse.ArgumentParser("make chaos-durable", description="Break durable runs.")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--mutant", action="store_true", help="store steps without their fence")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the fleet is ended too

    folder = Path(tempfile.mkdtemp(prefix=f"dispatcher-durable-{options.seed}-"))
    trial = Trial(options.seed, options.faults, folder)
    if options.mutant:
        trial.kinds, trial.source = UNFENCED.faults, UNFENCED.build(folder / "source")
    violations, history = asyncio.run(trial.run()), trial.history
    print(
        f"Seed {options.seed}: {len(trial.orders):,} orders, {len(history['pass']):,} passes, "
        f"{len(history['ran']):,} tries of steps, {len(history['fault'])} faults, "
        f"{trial.leases_lost:,} leases lost, {len(violations)} violations"
    )
    for violation in violations[:20]:
        print(f"  {violation.kind}: {violation.text[:400]}")
    is_caught = any(violation.kind == UNFENCED.expected for violation in violations)
    if has_failed := not is_caught if options.mutant else bool(violations):
        print(f"The journals and logs are in {folder}")
    else:
        shutil.rmtree(folder)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
