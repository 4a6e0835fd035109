"""The handler of `app.arq_task`: enqueues one arq job for the run, and waits for its result."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from dispatcher.arq import store as arq
from dispatcher.arq.codec import Call, Codec, describe
from dispatcher.arq.header import ArqHeader
from dispatcher.context.attempt import Attempt
from dispatcher.context.base import BaseContext, attempt_of
from dispatcher.duty import Outage
from dispatcher.errors import Fail, RedisUnavailable
from dispatcher.model.durations import DAY
from dispatcher.model.names import shown
from dispatcher.model.signature import Signature

Answer = TypeVar("Answer")

POSITIONAL = "_args"
_FIRST_POLL_SECONDS = 0.01
_LONGEST_POLL_SECONDS = 0.5


class RemoteSignature(Signature):
    """The function's parameters are unknown here, so positional arguments travel as a list."""

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        return {POSITIONAL: list(args), **kwargs} if args else kwargs


class RemoteFunction:
    """A function that stock arq workers execute."""

    def __init__(
        self, function: str, queue: str, codec: Codec, *, keeps_result: bool, key: object
    ) -> None:
        """`key` is the task's `concurrency_key`, which has to be one of its parameters."""
        self._function = function
        self._queue = queue
        self._codec = codec
        self._keeps_result = keeps_result
        self.__doc__ = f"Runs {function} on the arq workers of {queue}."
        self.__signature__ = _signature(key)

    async def __call__(self, ctx: BaseContext, /, **arguments: Any) -> Any:
        attempt = attempt_of(ctx)
        if sent := ArqHeader.of(attempt.header).arq_sent:
            success, value = await self._outcome(attempt, sent["queue"], sent["job"])
            # A job that an earlier attempt has already failed over is not failed over again.
            if success or sent["failures"] == attempt.header.failures:
                return _returned(success, value)
        job = attempt.id if attempt.number == 1 else f"{attempt.id}-{attempt.number}"
        await self._send(attempt, job, arguments)
        return _returned(*await self._outcome(attempt, self._queue, job))

    async def _send(self, attempt: Attempt, job: str, arguments: dict[str, Any]) -> None:
        args = arguments.pop(POSITIONAL, [])
        if not isinstance(args, list):
            raise Fail(f"{POSITIONAL}: must list the positional arguments, but got {shown(args)}.")
        call = Call(self._function, tuple(args), arguments, attempt.now())
        try:
            payload = self._codec.dump_job(call)
        except Exception as error:
            cause = describe(error.__cause__ or error)
            raise Fail(f"The job_serializer refused the arguments: {cause}") from None
        await _through_outages(
            lambda: arq.send(
                attempt.runtime.store,
                attempt.id,
                attempt.claim.token,
                queue=self._queue,
                job=job,
                payload=payload,
                lifetime=attempt.task.timeout_ms + DAY,
            )
        )

    async def _outcome(self, attempt: Attempt, queue: str, job: str) -> tuple[bool, Any]:
        store, pause = attempt.runtime.store, _FIRST_POLL_SECONDS
        while True:
            result, is_queued = await _through_outages(lambda: arq.watch(store, queue, job))
            if result is not None or not is_queued:
                return self._read(job, result)
            await asyncio.sleep(pause)
            pause = min(1.3 * pause, _LONGEST_POLL_SECONDS)

    def _read(self, job: str, result: bytes | None) -> tuple[bool, Any]:
        if result is None and not self._keeps_result:
            return True, None
        if result is None:
            raise Fail(
                f"The arq job {job} has left its queue, but has no result. If its worker has "
                "keep_result=0, pass keeps_result=False to arq_task."
            )
        try:
            return self._codec.load_result(result)
        except ValueError as error:
            raise Fail(
                f"The arq job {job} has ended, but its result cannot be read ({error}). Use the "
                "arq worker's job_deserializer, and have the result's classes importable here."
            ) from None


def _returned(success: bool, value: Any) -> Any:
    if success:
        return value
    if isinstance(value, asyncio.CancelledError):
        raise Fail("The arq job was aborted.")
    raise value if isinstance(value, Exception) else RuntimeError(f"The arq job failed: {value}")


async def _through_outages(call: Callable[[], Awaitable[Answer]]) -> Answer:
    """The job is no worse off for an outage, so the run must not fail over one."""
    outage = Outage("arq_task")
    while True:
        try:
            return await call()
        except RedisUnavailable as error:
            await outage.wait(error)


def _signature(key: object) -> inspect.Signature:
    kind = inspect.Parameter
    named = [kind(key, kind.KEYWORD_ONLY)] if isinstance(key, str) and key.isidentifier() else []
    return inspect.Signature(
        [kind("_ctx", kind.POSITIONAL_ONLY), *named, kind("_arguments", kind.VAR_KEYWORD)]
    )
