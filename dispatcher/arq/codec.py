"""arq's formats for jobs and results, under its default serializer or a fleet's own."""

import contextlib
import pickle
from collections.abc import Iterable
from typing import Any, NamedTuple

from arq.jobs import (
    DeserializationError,
    Deserializer,
    Serializer,
    deserialize_job_raw,
    serialize_job,
)
from arq.worker import JobExecutionFailed

from dispatcher.errors import DispatcherError, Fail, Retry
from dispatcher.model.names import shown

_LONGEST_PACKED_ERROR = 64 * 1024


class Call(NamedTuple):
    function: str
    args: Any
    kwargs: dict[str, Any]
    enqueued_at: int


UNKNOWN_CALL = Call("<unknown>", (), {}, 0)
"""What arq puts in the result of a job that it could not read."""


class Codec:
    def __init__(self, serializer: Serializer | None, deserializer: Deserializer | None) -> None:
        if (serializer is None) != (deserializer is None):
            raise ValueError("Give both job_serializer and job_deserializer, or neither.")
        for given in serializer, deserializer:
            if given is not None and not callable(given):
                raise ValueError(
                    f"job_serializer and job_deserializer are functions, but got {shown(given)}."
                )
        self._dump: Serializer = serializer or pickle.dumps
        self._load: Deserializer = deserializer or pickle.loads

    def dump_job(self, call: Call) -> bytes:
        function, args, kwargs, enqueued_at = call
        job = serialize_job(function, args, kwargs, None, enqueued_at, serializer=self._dump)
        return _as_bytes(job)

    def load_job(self, payload: bytes) -> Call:
        """Raises `ValueError` with the cause."""
        try:
            function, args, kwargs, _, at = deserialize_job_raw(payload, deserializer=self._load)
        except DeserializationError as error:
            raise ValueError(f"unable to deserialize job ({describe(error.__cause__)})") from None
        if not (
            isinstance(function, str)
            and isinstance(args, tuple | list)
            and isinstance(kwargs, dict)
            and isinstance(at, int | float)
        ):
            raise ValueError(f"unable to deserialize job (it holds {shown((function, args))})")
        return Call(function, args, kwargs, at)

    def dump_result(self, fields: dict[str, Any], outcomes: Iterable[tuple[bool, object]]) -> bytes:
        """With the first outcome (success, value) that the serializer takes; empty if none."""
        for success, value in outcomes:
            with contextlib.suppress(Exception):
                return _as_bytes(self._dump({**fields, "s": success, "r": value}))
        return b""

    def load_result(self, payload: bytes) -> tuple[bool, Any]:
        try:
            result = self._load(payload)
            return bool(result["s"]), result["r"]
        except Exception as error:
            raise ValueError(describe(error)) from None

    def pack_error(self, error: Exception) -> bytes | None:
        """None unless a client could raise it again without having this package."""
        if isinstance(error, DispatcherError | Fail | Retry):
            return None
        try:
            packed = _as_bytes(self._dump({"r": error}))
        except Exception:
            return None
        is_portable = len(packed) <= _LONGEST_PACKED_ERROR and b"dispatcher." not in packed
        return packed if is_portable else None

    def unpack_error(self, packed: bytes | None, text: str) -> Exception:
        """What `pack_error` kept, or else the nearest that a stock worker would have stored."""
        with contextlib.suppress(Exception):
            if packed and isinstance(error := self._load(packed)["r"], Exception):
                return error
        if text.startswith("TimeoutError: "):
            return TimeoutError(text.removeprefix("TimeoutError: "))
        if text.startswith("unable to deserialize job"):
            return DeserializationError(text)
        return JobExecutionFailed(text)


def describe(error: BaseException | None) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _as_bytes(serialized: bytes | str) -> bytes:
    # `json.dumps` gives text, and works in arq because redis-py encodes it.
    return serialized.encode() if isinstance(serialized, str) else bytes(memoryview(serialized))
