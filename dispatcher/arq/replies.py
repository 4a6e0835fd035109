"""Writes an arq result for each run that was made from an arq job, however the run ended."""

import asyncio
import base64
import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from dispatcher.arq import store as arq
from dispatcher.arq.codec import UNKNOWN_CALL, Call
from dispatcher.arq.header import ArqHeader
from dispatcher.arq.inbound import AcceptedQueue
from dispatcher.context.attempt import Attempt, Effect
from dispatcher.context.base import BaseContext, attempt_of
from dispatcher.duty import Duty
from dispatcher.runtime import Runtime
from dispatcher.store.endings import Ending
from dispatcher.store.runs import read_json

# A worker that is leaving answers for its last runs, but does not stay for a whole fleet's.
_BATCHES_ON_LEAVING = 20
# What a stock worker stores. Since it is no exception, arq's client raises `SerializationError`.
_UNSTORABLE = False, "unable to serialize result"


class Replies(Duty):
    interval = arq.LOAN_MS / 1000

    def __init__(self, runtime: Runtime, queue: AcceptedQueue) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._queue = queue

    async def step(self) -> bool:
        return await self._answer(even_lent=False)

    async def wait(self) -> None:
        await arq.wait_for_ending(self._store, self._queue.name, self.interval)

    async def aclose(self) -> None:
        # The step that was cancelled may have borrowed some, and no other worker may be left.
        for _ in range(_BATCHES_ON_LEAVING):
            if not await self._answer(even_lent=True):
                return

    async def _answer(self, *, even_lent: bool) -> bool:
        queue = self._queue
        endings = await arq.borrow_endings(self._store, queue.name, even_lent=even_lent)
        if endings:
            keeps = queue.keep_result_ms != 0
            results = [(ending, self._result(ending) if keeps else b"") for ending in endings]
            await arq.reply(self._store, queue.name, results, queue.keep_result_ms)
        return bool(endings)

    def _result(self, ending: arq.Ending) -> bytes:
        try:
            call = self._queue.codec.load_job(ending.job.payload or b"")
        except ValueError:
            call = UNKNOWN_CALL
        report = read_json(ending.report)
        fields = {
            "id": ending.job.id.decode(errors="replace"),
            "q": self._queue.name,
            "f": call.function,
            "a": call.args,
            "k": call.kwargs,
            "t": max(ending.attempts, 1),
            "et": call.enqueued_at,
            "st": report.get("started_at") or ending.ended_at,
            "ft": ending.ended_at,
        }
        return self._queue.codec.dump_result(fields, self._outcomes(ending, call, report))

    def _outcomes(
        self, ending: arq.Ending, call: Call, report: dict[str, Any]
    ) -> Iterator[tuple[bool, object]]:
        """Ways to tell the ending, best first: a serializer such as JSON takes only plain ones."""
        if ending.status == "succeeded":
            with contextlib.suppress(Exception):  # this worker's version of the task may differ
                signature = self._runtime.find_task(call.function).signature  # type: ignore[union-attr]
                yield True, signature.results.load(ending.report)
            yield True, report.get("value")
            yield _UNSTORABLE
            return
        text = report.get("error") or ending.status
        if ending.status == "cancelled":
            yield False, asyncio.CancelledError()
        elif text.startswith("Fail: The result cannot be stored"):
            yield _UNSTORABLE
        else:
            packed = base64.b64decode(report.get("arq_error", ""))
            yield False, self._queue.codec.unpack_error(packed, text)
        yield False, text


class RaisedError(Effect):
    """Stores the exception itself with a failure, since arq's client raises it again."""

    packed = b""

    def contribute(self, attempt: Attempt, ending: Ending) -> None:
        if ending.outcome == "failed" and attempt.stop is None:
            field = b',"arq_error":"%b"}' % base64.b64encode(self.packed)
            ending.report = ending.report[:-1] + field


async def keeping_errors(
    queues: Mapping[str, AcceptedQueue], ctx: BaseContext
) -> AsyncIterator[None]:
    try:
        yield
    except Exception as error:
        attempt = attempt_of(ctx)
        adopted = ArqHeader.of(attempt.header).arq
        queue = queues.get(adopted["queue"]) if adopted else None
        if queue is not None and (packed := queue.codec.pack_error(error)):
            attempt.effect(RaisedError).packed = packed
        raise
