"""`make chaos-handlers ARGS="--help"`"""

import argparse
import asyncio
import secrets
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from chaos.handlers.trial import Trial


def main() -> int:
    parser = argparse.ArgumentParser("make chaos-handlers", description="Run bad handlers.")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--rounds", type=int, default=3, help="of each misdeed on each executor")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the fleet is ended too

    folder = Path(tempfile.mkdtemp(prefix=f"dispatcher-handlers-{options.seed}-"))
    trial = Trial(options.seed, options.rounds, folder)
    violations = asyncio.run(trial.run())
    bad = sum(run.task.startswith("bad-") for run in trial.runs)
    print(
        f"Seed {options.seed}: {bad:,} bad runs and {trial.deploys} deploys beside "
        f"{len(trial.runs) - bad:,} healthy runs, {len(violations)} violations"
    )
    for violation in violations[:20]:
        print(f"  {violation.kind}: {violation.text[:400]}")
    if violations:
        print(f"The journals and logs are in {folder}")
    else:
        shutil.rmtree(folder)
    return int(bool(violations))


if __name__ == "__main__":
    sys.exit(main())
