"""`make chaos-durable ARGS="--help"`"""

import sys

from chaos.command import run_trial
from chaos.durable.trial import UNFENCED, Trial


def tally(trial: Trial) -> str:
    return (
        f"{len(trial.orders):,} orders, {len(trial.history['pass']):,} passes, "
        f"{len(trial.history['ran']):,} tries of steps, {trial.leases_lost:,} leases lost"
    )


if __name__ == "__main__":
    sys.exit(run_trial("durable", Trial, UNFENCED, "store steps without their fence", tally))
