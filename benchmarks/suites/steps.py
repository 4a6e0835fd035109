"""Runs of ten no-op steps, 64 at a time, beside two engines for durable execution."""

import contextlib
import functools
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.systems import DISPATCHER, System
from benchmarks.tally import mark
from benchmarks.trial import CONCURRENCY, Trial, free_port
from dispatcher import Context, Dispatcher
from scripts import install_programs
from tests.support.postgres import PostgresServer
from tests.support.programs import find_program

ROUNDS = 1
STEPS = 10
DBOS = System("DBOS", "benchmarks.peers.dbos", "", 60, ("dbos==3.9.0",))
TEMPORAL = System("Temporal", "benchmarks.peers.temporal", "", 60, ("temporalio==1.38.0",))

app = Dispatcher()


async def step(index: int) -> int:
    return mark(index)


@app.task
async def durable(ctx: Context, first: int) -> None:
    for index in range(first, first + STEPS):
        await ctx.step("step", step, index)


async def fill(runs: int) -> None:
    async with app:
        await durable.enqueue_many({"first": STEPS * n} for n in range(runs))


@contextlib.contextmanager
def _postgres(trial: Trial) -> Iterator[str]:
    with PostgresServer(fsync="off", synchronous_commit="off") as server:
        yield server.url


@contextlib.contextmanager
def _temporal(trial: Trial) -> Iterator[str]:
    """With no file named, its database is in memory."""
    port, flags = free_port(), ["--headless", "--ip", "127.0.0.1", "--log-level", "error"]
    argv = find_program("temporal"), "server", "start-dev", *flags, "--port", str(port)
    trial.start(*argv, name="temporal", piped=False, TEMPORAL_VERSION_CHECK_DISABLED="1")
    trial.wait_for_port(port)
    yield f"127.0.0.1:{port}"


_SERVERS = {DBOS.name: _postgres, TEMPORAL.name: _temporal}


def _rate(system: System, runs: int) -> float:
    with Trial(runs * STEPS) as trial:
        if system is DISPATCHER:
            trial.call(fill, runs)
            trial.worker(f"{__name__}:app")
        else:
            with _SERVERS[system.name](trial) as address:
                work = f"{system.adapter}:work", address, runs, STEPS, CONCURRENCY
                next(trial.steps(*work, python=system.program("python")))
        trial.wait_for_jobs()
        return trial.tally.rate(skip=CONCURRENCY * STEPS)


def run(bench: Bench) -> None:
    install_programs.main(["postgres", "temporal"])
    for system in DISPATCHER, DBOS, TEMPORAL:
        system.install()
        bench.result.versions[system.name] = system.version
    rate, size = bench.figure("Steps", "steps/s"), functools.partial(bench.size, least=128)
    for _ in bench.rounds():
        for system, runs in (DISPATCHER, size(8000)), (DBOS, size(400)), (TEMPORAL, size(400)):
            rate.add(system.name, _rate(system, runs))
    faster = max(_SERVERS, key=lambda name: rate.median(name) or 0)
    ratio = rate.ratio(DISPATCHER.name, faster)
    bench.target("Steps, to the faster engine", ratio, "at least", 25).note = f"against {faster}"
