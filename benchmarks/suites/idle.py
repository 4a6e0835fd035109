"""Calls to Redis from processes with nothing to do."""

import time
from contextlib import ExitStack
from typing import Any

from benchmarks.app import APP
from benchmarks.bench import Bench
from benchmarks.trial import Trial

ROUNDS = 1
_END = "end-of-count"


def calls_seen(trial: Trial, monitor: Any) -> int:
    """MONITOR, unlike the command statistics, tells a call from the commands inside a script."""
    trial.redis.echo(_END)
    seen = []
    while not (last := monitor.next_command())["command"].endswith(_END):
        seen.append(last)
    ours = last["client_port"]
    return sum(call["client_type"] != "lua" and call["client_port"] != ours for call in seen)


def run(bench: Bench) -> None:
    seconds = bench.size(10, least=3)
    calls = bench.figure("Calls to Redis", "a second")
    with ExitStack() as stack:
        # A Redis each, so that every call has one possible author.
        trials = {name: stack.enter_context(Trial()) for name in ("Worker", "Scheduler")}
        processes = trials["Worker"].worker(APP), trials["Scheduler"].scheduler(APP)
        for process in processes:
            process.settle()
        monitors = {
            name: stack.enter_context(each.redis.monitor()) for name, each in trials.items()
        }
        time.sleep(seconds)
        for name, trial in trials.items():
            calls.add(name, calls_seen(trial, monitors[name]) / seconds)
        for process in processes:
            process.require_no_crash()
    for name in trials:
        bench.target(f"Idle {name.lower()}", calls.median(name), "under", 10, "calls a second")
