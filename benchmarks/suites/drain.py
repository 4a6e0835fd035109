"""No-op runs: enqueue, then drain on one worker process at concurrency 64."""

from benchmarks.bench import Bench
from benchmarks.compare import against_best_peer, drain, interleave, jobs_for
from benchmarks.systems import DISPATCHER, FASTEST_PEERS, System


def run(bench: Bench) -> None:
    rate = bench.figure("Drain of no-ops", "runs/s")
    cpu = bench.figure("Redis CPU", "µs a run")
    single = bench.figure("Single enqueues", "runs/s")
    bulk = bench.figure("Bulk enqueue", "runs/s")
    memory = bench.figure("Waiting run", "bytes")

    def measure(system: System) -> list[float]:
        contender = system is DISPATCHER or system in FASTEST_PEERS
        jobs = bench.size(10_000, least=256) if contender else jobs_for(bench, system, seconds=1.2)
        found = drain(system, "noop", jobs, singles=jobs // 5)
        return [
            found.rate,
            found.redis_cpu,
            found.single_rate,
            found.bulk_rate,
            found.waiting_bytes,
        ]

    interleave(bench, [rate, cpu, single, bulk, memory], measure)

    against_best_peer(bench, "Drain of no-ops, to the fastest peer", rate, "at least", 5)
    against_best_peer(bench, "Drain of no-ops, to taskiq", rate, "at least", 3, among=["taskiq"])
    against_best_peer(bench, "Redis CPU a run, to the leanest peer", cpu, "at most", 0.6)
    against_best_peer(bench, "Single enqueues, to the fastest peer", single, "at least", 1)
    if DISPATCHER in bench.systems:
        many, one = bulk.median(DISPATCHER.name), single.median(DISPATCHER.name)
        gain = many / one if many and one else None
        bench.target("enqueue_many, to single enqueues", gain, "at least", 8)
        waiting = memory.median(DISPATCHER.name)
        bench.target("Redis memory a waiting run", waiting, "at most", 500, "bytes")
