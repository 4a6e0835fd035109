"""Artifacts through a reactive agent, beside plain runs, on one worker process."""

from pydantic import BaseModel

from benchmarks.app import APP, fill
from benchmarks.bench import Bench
from benchmarks.tally import mark
from benchmarks.trial import Trial
from dispatcher import Context, Dispatcher

app = Dispatcher()

PLAIN, CONSUMED, PASSED_ON = "Plain runs", "Agent that consumes", "Agent that also publishes"


class Ping(BaseModel):
    index: int
    answer: bool


class Pong(BaseModel):
    index: int


@app.agent("echo").consumes(Ping).publishes(Pong).handler
async def echo(ctx: Context) -> Pong | None:
    (ping,) = ctx.artifacts
    mark(ping.index)
    return Pong(index=ping.index) if ping.answer else None


async def publish(count: int, answer: bool) -> None:
    async with app:
        await app.publish_many(Ping(index=index, answer=answer) for index in range(count))


def run(bench: Bench) -> None:
    jobs = bench.size(100_000, least=1_000)
    rate = bench.figure("Drain", "runs/s")
    for _ in bench.rounds():
        for subject in PLAIN, CONSUMED, PASSED_ON:
            with Trial(jobs) as trial:
                if subject == PLAIN:
                    trial.call(fill, jobs)
                    trial.worker(APP)
                else:
                    trial.call(publish, jobs, subject == PASSED_ON)
                    trial.worker(f"{__name__}:app")
                trial.wait_for_jobs()
                rate.add(subject, trial.tally.rate())
    for subject in CONSUMED, PASSED_ON:
        bench.target(f"{subject}, to plain runs", rate.ratio(subject, PLAIN), "at least", 0.4)
