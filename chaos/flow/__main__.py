"""`make chaos-flow ARGS="--help"`"""

import sys
from collections import Counter

from chaos.command import run_trial
from chaos.flow.trial import UNORDERED, Trial


def tally(trial: Trial) -> str:
    acked = Counter(each["task"] for each in trial.history["acked"])
    expired = sum(run.error == "expired" for run in trial.runs.values())
    return (
        f"{acked['book']:,} ordered runs, {acked['reindex']:,} debounced edits, "
        f"{expired:,} expired runs, {len(trial.history['paused'])} pauses, "
        f"{acked['export']:,} runs of a small tenant"
    )


if __name__ == "__main__":
    sys.exit(run_trial("flow", Trial, UNORDERED, "let a retry give up its place", tally))
