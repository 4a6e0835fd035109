"""No-op runs: enqueue, then drain on one worker process at concurrency 64."""

from benchmarks.bench import Bench
from benchmarks.compare import Drain, against_best_peer, drain, interleave, lasting
from benchmarks.producer import CALLERS
from benchmarks.systems import DISPATCHER, System

_SINGLES = 3_000


def _drain(system: System, jobs: int) -> Drain:
    together = 0 if system.blocks else jobs // 2
    return drain(system, "noop", jobs, singles=min(_SINGLES, jobs // 5), together=together)


def run(bench: Bench) -> None:
    figures = [
        rate := bench.figure("Drain of no-ops", "runs/s"),
        cpu := bench.figure("Redis CPU", "µs a run"),
        memory := bench.figure("Waiting run", "bytes"),
        single := bench.figure("Single enqueues", "runs/s"),
        bulk := bench.figure("Bulk enqueue", "runs/s"),
        callers := bench.figure(f"{CALLERS} callers", "runs/s"),
        callers_cpu := bench.figure(f"Redis CPU with {CALLERS} callers", "µs an enqueue"),
    ]
    sized = lasting(bench, _drain, lambda system: system.pace)

    def measure(system: System) -> list[float | str]:
        found = sized(system)
        together: list[float | str] = [found.callers_rate, found.callers_cpu]
        return [
            found.rate,
            found.redis_cpu,
            found.waiting_bytes,
            found.single_rate,
            found.bulk_rate,
            *(["blocking client"] * 2 if system.blocks else together),
        ]

    interleave(bench, figures, measure, once=["taskiq", "arq", "Celery"])

    what = "Drain of no-ops, to the fastest peer in any language"
    against_best_peer(bench, what, rate, "at least", 5)
    against_best_peer(bench, "Drain of no-ops, to taskiq", rate, "at least", 3, among=["taskiq"])
    against_best_peer(bench, "Redis CPU a run, to the leanest peer", cpu, "at most", 0.6)
    against_best_peer(bench, "Single enqueues, to the fastest peer", single, "at least", 1)
    what = f"Enqueues from {CALLERS} concurrent callers, to the fastest peer"
    against_best_peer(bench, what, callers, "at least", 2)
    what = "Redis CPU for each of those enqueues, to the leanest peer"
    against_best_peer(bench, what, callers_cpu, "at most", 1)
    if DISPATCHER in bench.systems:
        many, one = bulk.median(DISPATCHER.name), single.median(DISPATCHER.name)
        gain = many / one if many and one else None
        bench.target("enqueue_many, to single enqueues", gain, "at least", 8)
        waiting = memory.median(DISPATCHER.name)
        bench.target("Redis memory a waiting run", waiting, "at most", 500, "bytes")
