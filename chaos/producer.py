"""`python -m chaos.producer SEED RUNS_PER_SECOND` enqueues, publishes and cancels until killed."""

import asyncio
import contextlib
import itertools
import os
import random
import sys
from collections.abc import Awaitable
from typing import Any

from chaos import workload
from chaos.history import record
from dispatcher.errors import OutcomeUnknown, RedisUnavailable

ROUNDS_PER_SECOND = 8
MAX_BACKLOG = 5000
KEYS = 400


class Producer:
    def __init__(self, seed: str, rate: int) -> None:
        self._random = random.Random(seed)
        self._batch = min(1000, max(1, rate // ROUNDS_PER_SECOND))
        self._labels = (f"{os.getpid()}.{number}" for number in itertools.count())

    async def run(self) -> None:
        record("ready")
        while True:
            pause = asyncio.create_task(asyncio.sleep(1 / ROUNDS_PER_SECOND))
            with contextlib.suppress(RedisUnavailable):
                if (await workload.app.status()).runs["waiting"] < MAX_BACKLOG:
                    await asyncio.gather(*self._round())
            await pause

    def _round(self) -> list[Awaitable[object]]:
        choose = self._random
        return [
            self._enqueue(workload.tiny, self._batch),
            self._enqueue(workload.parent, 2, ending=choose.choice(["well", "late", "badly"])),
            self._enqueue(workload.limited, 3, tenant=choose.randrange(3)),
            self._enqueue(choose.choice([workload.slow, workload.threaded]), 1),
            self._enqueue(workload.once_only, 1),
            self._enqueue(workload.paced, 1),
            self._enqueue(workload.urgent, 1),
            self._enqueue_keyed(f"key-{choose.randrange(KEYS)}"),
            self._enqueue_and_cancel(choose.random() / 10),
            self._publish(),
        ]

    async def _enqueue(self, task: Any, count: int, **arguments: object) -> list[Any]:
        labels = list(itertools.islice(self._labels, count))
        calls = [{"label": label, **arguments} for label in labels]
        try:
            runs = (
                [await task.enqueue(**calls[0])] if count == 1 else await task.enqueue_many(calls)
            )
        except OutcomeUnknown:
            return []
        except RedisUnavailable:
            record("refused", labels=labels)
            return []
        record("acked", task=task.name, runs=[run.id for run in runs])
        return runs

    async def _enqueue_keyed(self, key: str) -> None:
        with contextlib.suppress(RedisUnavailable):
            run = await workload.keyed.options(key=key, delay="50ms").enqueue(key)
            record("acked", task="keyed", runs=[run.id])

    async def _enqueue_and_cancel(self, after: float) -> None:
        for run in await self._enqueue(workload.parent, 1):
            await asyncio.sleep(after)
            record("cancel", run=run.id)
            with contextlib.suppress(RedisUnavailable):
                await run.cancel()

    async def _publish(self) -> None:
        label = next(self._labels)
        try:
            await workload.app.publish(workload.Note(label=label))
        except OutcomeUnknown:
            pass
        except RedisUnavailable:
            record("refused", labels=[label])
        else:
            record("published", label=label)


if __name__ == "__main__":
    asyncio.run(Producer(sys.argv[1], int(sys.argv[2])).run())
