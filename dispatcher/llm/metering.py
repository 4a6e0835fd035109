"""Puts each model request in the ledger where it is sent, so that a replay counts nothing."""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import FallbackExceptionGroup
from pydantic_ai.messages import ModelRequestAttempt, ModelResponse
from pydantic_ai.models import Model, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel

from dispatcher.context.attempt import Attempt
from dispatcher.llm.conversations import running_attempt
from dispatcher.money.context import MoneyContext


@dataclass
class Metering(AbstractCapability[Any]):
    """Sees each response before it is validated: a useless answer has been paid for too."""

    model_name: str = ""
    """For the ledger, if not the model's own."""

    def get_ordering(self) -> CapabilityOrdering:
        # A wrapper that sends requests its own way, as in a batch, skips those inside it.
        return CapabilityOrdering(position="outermost")

    def get_wrapper_model(self, model: Model) -> Model | None:
        attempt = running_attempt()
        return None if attempt is None else _Metered(model, attempt, self.model_name)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None


def record(attempt: Attempt, response: ModelResponse, started: float, name: str = "") -> None:
    _record_attempts(attempt, response.failed_attempts or ())
    if response.state == "suspended" and not response.usage.has_values():
        return  # Only a look at a job that the provider is still working on.
    name = name or _name(response.provider_name, response.model_name)
    MoneyContext(attempt).record_usage(response.usage, model=name, took=time.monotonic() - started)


def _record_attempts(attempt: Attempt, failed: Sequence[ModelRequestAttempt]) -> None:
    for each in failed:
        if each.usage is not None:
            name = _name(each.provider_name, each.model_name)
            MoneyContext(attempt).record_usage(each.usage, model=name, took=each.duration)


def _name(provider: str | None, model: str | None) -> str:
    return "/".join(filter(None, [provider, model])) or "unknown"


class _Metered(WrapperModel):
    def __init__(self, wrapped: Model, attempt: Attempt, name: str) -> None:
        super().__init__(wrapped)
        self._attempt = attempt
        # Prices are given for the name that was asked for. Only a fallback's answer has another.
        is_fallback = wrapped.model_name.startswith("fallback:")
        self._name = "" if is_fallback else name or _name(wrapped.system, wrapped.model_name)

    async def request(self, *args: Any, **kwargs: Any) -> ModelResponse:
        started = time.monotonic()
        try:
            response = await super().request(*args, **kwargs)
        except FallbackExceptionGroup as error:
            _record_attempts(self._attempt, error.attempts)
            raise
        record(self._attempt, response, started, self._name)
        return response

    @asynccontextmanager
    async def request_stream(self, *args: Any, **kwargs: Any) -> AsyncGenerator[StreamedResponse]:
        started, stream = time.monotonic(), None
        try:
            async with super().request_stream(*args, **kwargs) as stream:
                yield stream
        finally:
            if stream is not None:  # One that broke off counts as far as it got.
                record(self._attempt, stream.get(), started, self._name)
