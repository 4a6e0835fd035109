"""Plain `def` handlers, which run in threads."""

from benchmarks.bench import Bench
from benchmarks.compare import Drain, compare_drains, drain
from benchmarks.systems import BULLMQ, FASTEST_PEERS, System

ROUNDS = 1


def _drain(system: System, jobs: int) -> Drain:
    return drain(system, "plain", jobs)


def run(bench: Bench) -> None:
    peers = [peer for peer in FASTEST_PEERS if peer is not BULLMQ]  # Node has no such handlers
    compare_drains(bench, "Drain of def handlers", _drain, lambda each: each.pace * 0.6, peers)
