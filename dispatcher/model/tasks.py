"""What a task is, and the options of a task and of an enqueue."""

import hashlib
import inspect
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias, TypedDict

from pydantic_core import to_json

from dispatcher.model.durations import DAY, HOUR, Duration, positive_millis, to_millis
from dispatcher.model.names import check_name, nearest, shown
from dispatcher.model.signature import Signature
from dispatcher.model.times import parse_instant, to_epoch_millis

Delivery: TypeAlias = Literal["at-least-once", "at-most-once"]
Backoff: TypeAlias = Duration | Callable[[int], Duration]

MAX_PRIORITY = 1_000_000
MAX_COUNT = 1_000_000
MAX_KEY_LENGTH = 1024
_LONGEST_BACKOFF = HOUR
_LONGEST_READABLE_PARTITION = 64


class TaskOptions(TypedDict, total=False):
    queue: str
    priority: int
    timeout: Duration
    retries: int
    backoff: Backoff
    delivery: Delivery
    max_concurrency: int | None
    concurrency_key: str | None
    rate_limit: str | None


class EnqueueOptions(TypedDict, total=False):
    delay: Duration | None
    at: datetime | str | None
    key: str | None
    key_ttl: Duration | None
    queue: str | None
    priority: int | None


@dataclass(frozen=True, slots=True)
class TaskDefinition:
    name: str
    handler: Callable[..., Any]
    signature: Signature
    is_async: bool
    queue: str
    priority: int
    timeout_ms: int
    retries: int
    backoff: int | Callable[[int], Duration]
    at_most_once: bool
    max_concurrency: int | None
    concurrency_key: str | None
    rate: tuple[int, int] | None
    """So many starts in so many milliseconds."""

    def retry_delay_ms(self, failures: int) -> int:
        """The wait after the run's `failures`-th failure."""
        if callable(self.backoff):
            return to_millis(self.backoff(failures), name="backoff")
        delay = min(self.backoff << min(failures - 1, 40), max(self.backoff, _LONGEST_BACKOFF))
        return round(delay * random.uniform(1, 1.25))

    def partition_for(self, values: Mapping[str, Any]) -> str | None:
        """Which value of the concurrency key a run with these arguments counts against."""
        if self.concurrency_key is None:
            return None
        default = self.signature.parameters[self.concurrency_key].default
        text = to_json(values.get(self.concurrency_key, default), fallback=repr)
        if len(text) > _LONGEST_READABLE_PARTITION:
            return hashlib.blake2b(text, digest_size=16).hexdigest()
        return text.decode()

    def prepare(self, arguments: Mapping[str, Any]) -> tuple[bytes, str | None]:
        """A schedule's arguments as JSON, and their partition."""
        payload, values = self.signature.dump_stable(arguments)
        return payload, self.partition_for(values)


def define_task(name: str, handler: Callable[..., Any], options: TaskOptions) -> TaskDefinition:
    check_name(name, kind="task name")
    if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
        raise ValueError(f"Task {name!r}: a handler cannot be a generator. Return a list instead.")
    signature = Signature(name, handler)
    try:
        _check_names(options, ["name", *TaskOptions.__annotations__], "a task option")
        backoff = options.get("backoff", 1)
        limit, rate = options.get("max_concurrency"), options.get("rate_limit")
        return TaskDefinition(
            name=name,
            handler=handler,
            signature=signature,
            is_async=inspect.iscoroutinefunction(handler)
            or inspect.iscoroutinefunction(type(handler).__call__),
            queue=check_name(options.get("queue", "default"), kind="queue name"),
            priority=_priority(options.get("priority", 0)),
            timeout_ms=positive_millis(options.get("timeout", "5m"), name="timeout"),
            retries=check_integer(options.get("retries", 3), "retries", 0, MAX_COUNT),
            backoff=backoff if callable(backoff) else to_millis(backoff, name="backoff"),
            at_most_once=_is_at_most_once(options),
            max_concurrency=None
            if limit is None
            else check_integer(limit, "max_concurrency", 1, MAX_COUNT),
            concurrency_key=_concurrency_key(options, signature),
            rate=None if rate is None else _rate(rate),
        )
    except ValueError as error:
        raise ValueError(f"Task {name!r}: {error}") from None


def read_enqueue_options(options: EnqueueOptions, timezone: str = "UTC") -> dict[str, Any]:
    """The options that were given, checked, with times in milliseconds."""
    if not options:
        return {}
    _check_names(options, list(EnqueueOptions.__annotations__), "an enqueue option")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if "delay" in given and "at" in given:
        raise ValueError("Give delay or at, not both.")
    if "delay" in given:
        given["delay"] = to_millis(given["delay"], name="delay")
    if "at" in given:
        given["at"] = read_instant(given["at"], "at", timezone)
    if "key" in given:
        _check_key(given["key"])
        given["key_ttl"] = to_millis(given.get("key_ttl", DAY / 1000), name="key_ttl")
    elif "key_ttl" in given:
        raise ValueError("key_ttl says how long a key is remembered, so it needs key= too.")
    if "queue" in given:
        check_name(given["queue"], kind="queue name")
    if "priority" in given:
        _priority(given["priority"])
    return given


def read_instant(value: object, name: str, timezone: str = "UTC") -> int:
    """`timezone` is for text that names no zone."""
    if isinstance(value, str):
        value = parse_instant(value, timezone)
    if not isinstance(value, datetime):
        raise ValueError(f"{name}: must be a datetime, but got {shown(value)}.")
    return to_epoch_millis(value)


def check_integer(value: object, name: str, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise ValueError(
            f"{name}: must be a whole number from {least:,} to {most:,}, but got {shown(value)}."
        )
    return value


def _check_names(options: Mapping[str, Any], known: list[str], what: str) -> None:
    for name in options:
        if name not in known:
            hint = nearest(name, known) or f" Choose from {', '.join(known)}."
            raise ValueError(f"{shown(name)} is not {what}.{hint}")


def _check_key(key: object) -> None:
    if not isinstance(key, str) or not 0 < len(key) <= MAX_KEY_LENGTH:
        raise ValueError(
            f"key: must be text of 1 to {MAX_KEY_LENGTH:,} characters, but got {shown(key)}."
        )
    try:
        key.encode()
    except UnicodeEncodeError:
        raise ValueError(f"key: {shown(key)} has a lone surrogate. Remove it.") from None


def _priority(value: object) -> int:
    return check_integer(value, "priority", -MAX_PRIORITY, MAX_PRIORITY)


def _is_at_most_once(options: TaskOptions) -> bool:
    delivery, choices = options.get("delivery", "at-least-once"), ("at-least-once", "at-most-once")
    if delivery not in choices:
        raise ValueError(
            f"delivery: must be {' or '.join(choices)}, but got {shown(delivery)}."
            f"{nearest(str(delivery), choices)}"
        )
    if delivery == "at-most-once" and "retries" in options:
        raise ValueError(
            "an at-most-once task is never retried by itself, so it takes no retries=. "
            "Raise Retry in the handler where another attempt is safe."
        )
    return delivery == "at-most-once"


def _concurrency_key(options: TaskOptions, signature: Signature) -> str | None:
    key = options.get("concurrency_key")
    if key is None:
        return None
    if not isinstance(key, str) or key not in signature.parameters:
        raise ValueError(
            f"concurrency_key: must name one of the handler's parameters, but got {shown(key)}."
            f"{nearest(str(key), signature.parameters)}"
        )
    if options.get("max_concurrency") is None and options.get("rate_limit") is None:
        raise ValueError("concurrency_key divides a limit: give max_concurrency or rate_limit too.")
    return key


def _rate(text: object) -> tuple[int, int]:
    count, _, window = (part.strip() for part in str(text).partition("/"))
    if not (isinstance(text, str) and count.isdecimal() and window):
        raise ValueError(f'rate_limit: must be like "100/1m" or "5/s", but got {shown(text)}.')
    return (
        check_integer(int(count), "rate_limit", 1, MAX_COUNT),
        positive_millis(f"1{window}" if window.isalpha() else window, name="rate_limit"),
    )
