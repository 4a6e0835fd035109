"""Spans for enqueues, publishes and attempts, joined through the `trace` field of `meta`."""

import contextlib
import traceback
from collections.abc import AsyncIterator, Iterator
from typing import Any

import orjson
from opentelemetry import context, propagate, trace
from opentelemetry.trace import SpanKind, StatusCode, TracerProvider

from dispatcher.context.attempt import Attempt, Effect
from dispatcher.context.base import BaseContext, attempt_of
from dispatcher.errors import Retry
from dispatcher.hooks import Hooks
from dispatcher.model.redaction import hide_in_text
from dispatcher.store.endings import Ending

_SYSTEM = {"messaging.system": "dispatcher"}


class FirstSpan(Effect):
    """A run that came with no trace, as a schedule's does, keeps that of its first attempt."""

    headers: dict[str, str]

    def contribute(self, attempt: Attempt, ending: Ending) -> None:
        if ending.outcome != "succeeded":
            ending.note("meta", orjson.dumps(attempt.meta | {"trace": self.headers}).decode())


class Tracing:
    def __init__(self, provider: TracerProvider | None) -> None:
        self._tracer = trace.get_tracer("dispatcher", tracer_provider=provider)

    def attach(self, hooks: Hooks) -> None:
        hooks.carriers[:] = [*filter(_is_foreign, hooks.carriers), self._send]
        hooks.async_middleware[:] = [self._attempt, *filter(_is_foreign, hooks.async_middleware)]
        hooks.around_step[:] = [self._step, *filter(_is_foreign, hooks.around_step)]

    def _send(self, action: str, name: str) -> dict[str, Any]:
        attributes = _SYSTEM | {
            "messaging.operation.type": "create",
            "messaging.operation.name": action,
            "messaging.destination.name": name,
        }
        with self._tracer.start_as_current_span(
            f"{action} {name}".strip(), kind=SpanKind.PRODUCER, attributes=attributes
        ):
            headers = _current_headers()
        return {"trace": headers} if headers else {}

    async def _attempt(self, ctx: BaseContext) -> AsyncIterator[None]:
        attempt = attempt_of(ctx)
        received = _received_headers(attempt)
        # From an empty context: whatever span the worker was started in is not this run's parent.
        token = context.attach(propagate.extract(received, context.Context()))
        try:
            with self._tracer.start_as_current_span(
                f"run {attempt.task.name}",
                kind=SpanKind.CONSUMER,
                attributes=_describe(ctx),
                record_exception=False,
                set_status_on_exception=False,
            ) as span:
                if not received and (headers := _current_headers()):
                    attempt.effect(FirstSpan).headers = headers
                try:
                    yield
                except BaseException as error:
                    _note_ending(span, attempt, error)
                    raise
                _note_ending(span, attempt, None)
        finally:
            context.detach(token)

    @contextlib.contextmanager
    def _step(self, attempt: Attempt, name: str) -> Iterator[None]:
        with self._tracer.start_as_current_span(
            f"step {hide_in_text(name, attempt.secrets)}",
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except BaseException as error:
                _note_ending(span, attempt, error)
                raise


def _is_foreign(hook: object) -> bool:
    return not isinstance(getattr(hook, "__self__", None), Tracing)


def _current_headers() -> dict[str, str]:
    headers: dict[str, str] = {}
    propagate.inject(headers)
    return headers


def _received_headers(attempt: Attempt) -> dict[str, str]:
    headers = attempt.meta.get("trace")
    if not isinstance(headers, dict):
        return {}
    return {name: value for name, value in headers.items() if isinstance(value, str)}


def _describe(ctx: BaseContext) -> dict[str, str | int]:
    attributes: dict[str, str | int] = {
        **_SYSTEM,
        "messaging.operation.type": "process",
        "messaging.operation.name": "run",
        "messaging.destination.name": ctx.task_name,
        "messaging.message.id": ctx.run_id,
        "dispatcher.attempt": ctx.attempt,
        "dispatcher.trigger": ctx.trigger_type,
    }
    if ctx.schedule_id is not None:
        attributes["dispatcher.schedule"] = ctx.schedule_id
    return attributes


def _note_ending(span: trace.Span, attempt: Attempt, error: BaseException | None) -> None:
    if attempt.stop is not None:
        span.set_attribute("error.type", attempt.stop)
        span.set_status(StatusCode.ERROR, f"stopped: {attempt.stop}")
    elif error is None and attempt.journal is not None and attempt.journal.is_suspended:
        span.add_event("suspended", {"dispatcher.wait": attempt.journal.why_suspended})
    elif isinstance(error, Retry):
        span.add_event("retry requested")
    elif error is not None:
        span.set_attribute("error.type", type(error).__name__)
        span.set_status(StatusCode.ERROR, type(error).__name__)
        # An exception whose text cannot be printed must still reach the worker as itself.
        with contextlib.suppress(Exception):
            texts = {
                "exception.message": str(error),
                "exception.stacktrace": "".join(traceback.format_exception(error)),
            }
            secrets = attempt.secrets
            span.record_exception(error, {k: hide_in_text(v, secrets) for k, v in texts.items()})
