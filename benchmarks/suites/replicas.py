"""What `replicas=1` costs, with one replica on the same machine."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from benchmarks.app import APP, fill
from benchmarks.bench import Bench
from benchmarks.trial import Trial, free_port, redis_server
from dispatcher import Client

ROUNDS = 1
PRODUCERS = 32
GAP = 0.01


async def produce(replicas: int, first: int, count: int, trickled: int) -> AsyncIterator[object]:
    """Yields the rates of one producer and of many, and then when each trickled run was sent."""
    async with Client(replicas=replicas) as client:

        async def enqueue_each(indexes: range) -> None:
            for index in indexes:
                await client.enqueue("noop", {"index": index})

        await client.status()
        rates = []
        for producers in 1, PRODUCERS:
            indexes, began = range(first, first + count), time.perf_counter()
            await asyncio.gather(*(enqueue_each(indexes[n::producers]) for n in range(producers)))
            rates.append(count / (time.perf_counter() - began))
            first += count
        yield rates

        sent = []
        for index in range(first, first + trickled):
            await asyncio.sleep(GAP)
            sent.append(time.time())
            await client.enqueue("noop", {"index": index})
        yield sent


def _add_replica(trial: Trial) -> None:
    trial.redis.config_set("repl-diskless-sync", "no")
    flags = ["--bind", "127.0.0.1", "--port", str(free_port()), "--save", ""]
    flags += ["--dir", str(trial.folder), "--dbfilename", "replica.rdb"]
    primary = "127.0.0.1", str(urlsplit(trial.url).port)
    trial.start(redis_server(), *flags, "--replicaof", *primary, name="replica")
    trial.wait_until(lambda: trial.redis.wait(1, 100), "the replica")


def _measure(replicas: int, jobs: int, singles: int, trickled: int) -> list[float]:
    first_trickled = jobs + 2 * singles
    with Trial(first_trickled + trickled) as trial:
        _add_replica(trial)
        trial.call(fill, jobs)
        worker = trial.worker(APP, DISPATCHER_REPLICAS=str(replicas))
        trial.wait_for_jobs(jobs)
        drain = trial.tally.rate()
        worker.stop()

        steps = trial.steps(produce, replicas, jobs, singles, trickled)
        rates = next(steps)
        trial.worker(APP, DISPATCHER_REPLICAS=str(replicas))
        trial.wait_for_jobs(first_trickled)
        sent = next(steps)
        trial.wait_for_jobs()
        started = trial.tally.times()[first_trickled:]
        delays = [(start - at) * 1000 for start, at in zip(started, sent, strict=True)]
        return [drain, *rates, statistics.median(delays)]


def run(bench: Bench) -> None:
    figures = [
        bench.figure("Drain of no-ops", "runs/s"),
        bench.figure("Single enqueues", "runs/s"),
        bench.figure(f"Enqueues, {PRODUCERS} at once", "runs/s"),
        bench.figure("Start delay, median", "ms"),
    ]
    sizes = bench.size(20_000, least=500), bench.size(3000, least=100), bench.size(200, least=20)
    for _ in bench.rounds():
        for replicas in 0, 1:
            for figure, value in zip(figures, _measure(replicas, *sizes), strict=True):
                figure.add(f"replicas={replicas}", value)
