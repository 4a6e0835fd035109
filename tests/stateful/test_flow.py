"""Random sequences against a model of flow control, which is worked out from the manual alone.

Time passes in whole minutes, and an attempt takes none. STATEFUL_SEEDS=1000 tries more sequences.
"""

import itertools
import os
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from dispatcher import Dispatcher, Fail
from dispatcher.testing import Harness
from tests.stateful.model import MINUTE, START

STEPS, BACKOFF, SLEEP, DEBOUNCE, DEBOUNCE_MAX = 70, 2, 3, 2, 5
TASKS = {
    "plain": {},
    "fair": {"concurrency_key": "value", "fair": True},
    "ordered": {"concurrency_key": "value", "ordered": True},
    "both": {"concurrency_key": "value", "ordered": True, "fair": True, "max_concurrency": 1},
}


@dataclass(eq=False)
class Expected:
    id: str
    task: str
    value: str
    label: int
    does: str
    due: int
    expires: int | None
    key: str | None = None
    latest_due: int = 0
    after: "Expected | None" = None
    status: str = "waiting"
    passes: int = 0


class Model:
    def __init__(self):
        self.now, self.runs, self.paused, self.passes = 0, [], set(), []

    def waiting(self):
        return [run for run in self.runs if run.status == "waiting"]

    def holder(self, task, key):
        return next((x for x in self.waiting()[::-1] if (x.task, x.key) == (task, key)), None)

    def to_the_back(self, run):
        self.runs.append(self.runs.pop(self.runs.index(run)))

    def may_start(self, run):
        alike = (x for x in self.waiting() if (x.task, x.value) == (run.task, run.value))
        is_behind = "ordered" in TASKS[run.task] and next(alike) is not run
        is_after = run.after and run.after.status == "waiting"
        return run.due <= self.now and not (is_behind or is_after or run.task in self.paused)

    def settle(self):
        for run in self.waiting():
            if run.expires and not run.passes and self.now >= run.due + run.expires:
                run.status = "cancelled"
        while run := next(filter(self.may_start, self.waiting()), None):
            run.passes += 1
            self.passes.append((self.now, run.task, run.value, run.label))
            if run.passes == 1 and run.does in ("retry", "sleep"):
                run.due = self.now + (BACKOFF if run.does == "retry" else SLEEP)
            else:
                run.status = "failed" if (run.passes, run.does) == (1, "fail") else "succeeded"


class World:
    def __init__(self, seed, url):
        self.random, self.model, self.passes = random.Random(seed), Model(), []
        self.labels = itertools.count()
        self.app = Dispatcher(succeeded_retention="1000d", failed_retention="1000d")
        self.clock = Harness(self.app, start=START, url=url, concurrency=1 + seed % 4)
        for name, options in TASKS.items():
            self.app.task(name=name, backoff=lambda _: BACKOFF * MINUTE, **options)(
                self.handler(name)
            )

    def handler(self, name):
        async def handle(ctx, value: str, label: int, does: str) -> None:
            self.passes.append(((self.clock.now - START) // MINUTE, name, value, label))
            if does == "sleep":
                await ctx.sleep(SLEEP * MINUTE)
            if ctx.attempt == 1 and does in ("retry", "fail"):
                raise ConnectionError if does == "retry" else Fail("as planned")

        return handle

    async def send(self, run, **options):
        args = {"value": run.value, "label": run.label, "does": run.does}
        options["expires"] = run.expires and run.expires * MINUTE
        if self.random.random() < 0.5:
            return await self.app.enqueue(run.task, args, **options)
        # As another service would, which knows only the name.
        sender = Dispatcher()
        sender._runtime.store = self.app._runtime.store
        return await sender.enqueue(run.task, args, **options)

    def new_run(self, due_in):
        pick = self.random.choice
        return Expected(
            id="",
            task=pick(list(TASKS)),
            value=pick("xyz"),
            label=next(self.labels),
            does=pick(["", "", "retry", "sleep", "fail"]),
            due=self.model.now + due_in,
            expires=pick([None, None, 1, 4]),
        )

    async def enqueue(self):
        run = self.new_run(delay := self.random.choice([0, 0, 0, 3]))
        priority = self.random.randrange(2)
        run.id = (await self.send(run, delay=delay * MINUTE, priority=priority)).id
        self.model.runs.append(run)

    async def debounce(self):
        model, run = self.model, self.new_run(DEBOUNCE)
        run.task, run.key = self.random.choice(["plain", "both"]), "k"
        options = {"debounce": DEBOUNCE * MINUTE, "debounce_max": DEBOUNCE_MAX * MINUTE}
        run.id, run.latest_due = (
            (await self.send(run, key="k", **options)).id,
            model.now + DEBOUNCE_MAX,
        )
        run.after = held = model.holder(run.task, run.key)
        if held and not held.passes:
            assert run.id == held.id
            model.runs.remove(held)
            run.due, run.latest_due = min(run.due, held.latest_due), held.latest_due
            run.after = held.after
            # One that is overdue has its whole time again from this enqueue.
            run.expires = run.expires and run.expires + max(0, model.now - run.due)
        model.runs.append(run)

    async def advance(self):
        for minutes in [0] + [1] * self.random.choice([0, 1, 2, 6]):
            self.model.now += minutes
            self.model.settle()
            await self.clock.advance(minutes * MINUTE)
            await self.clock.advance()  # for what an expiry has let go

    async def outage(self):
        self.model.now += (minutes := self.random.choice([1, 5]))
        await self.clock.outage(minutes * MINUTE)
        await self.advance()

    async def pause_or_resume(self):
        self.model.paused ^= {task := self.random.choice([*self.model.paused, *TASKS])}
        act = self.app.queues.pause if task in self.model.paused else self.app.queues.resume
        assert await act(task=task)

    async def cancel(self):
        if waiting := self.model.waiting():
            (run := self.random.choice(waiting)).status = "cancelled"
            assert await (await self.app.runs.get(run.id)).cancel()

    async def retry(self):
        if failed := [x for x in self.model.runs if x.status == "failed" and not x.key]:
            run = self.random.choice(failed)
            run.status, run.due = "waiting", self.model.now
            self.model.to_the_back(run)
            await self.app.runs.retry(run.id)

    async def flood(self):
        """At one instant, so the order of starts shows the turns."""
        await self.advance()
        if "fair" in self.model.paused:
            return
        before, sizes = len(self.passes), {x: self.random.randint(1, 6) for x in "xyz"}
        for value in Counter(sizes).elements():
            run = Expected("", "fair", value, next(self.labels), "", self.model.now, None)
            run.id = (await self.send(run)).id
            self.model.runs.append(run)
        self.model.settle()
        await self.clock.advance()
        started = Counter()
        for _, _, value, _ in self.passes[before:]:
            started[value] += 1
            # One turn may be left of a round that began earlier.
            assert all(started[x] >= min(sizes[x], started[value] - 2) for x in sizes)

    async def check(self):
        assert Counter(self.passes) == Counter(self.model.passes)
        for task, value in itertools.product(("ordered", "both"), "xyz"):
            real, modelled = (
                [each for each in passes if each[1:3] == (task, value)]
                for passes in (self.passes, self.model.passes)
            )
            assert real == modelled
        statuses = {run.id: run.status for run in await self.app.runs.list(limit=1000)}
        assert statuses == {run.id: run.status for run in self.model.runs}
        assert (await self.app.status()).runs["waiting"] == len(self.model.waiting())


WEIGHTS = {
    World.enqueue: 10,
    World.debounce: 6,
    World.advance: 5,
    World.outage: 1,
    World.pause_or_resume: 2,
    World.cancel: 2,
    World.retry: 1,
    World.flood: 1,
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("STATEFUL_SEEDS", "12"))))
async def test_flow_control_does_what_the_model_says(seed, redis_url):
    world = World(seed, redis_url)
    async with world.clock:
        for operation in world.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
            await operation(world)
            print(world.model.now, operation.__name__, world.model.runs[-1:])  # shown on a failure
            await world.check()
