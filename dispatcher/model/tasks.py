"""What a task is, and its options."""

import hashlib
import inspect
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from pydantic_core import to_json

from dispatcher.errors import InvalidArguments
from dispatcher.model.budgets import Budget, BudgetLike, read_budget
from dispatcher.model.durations import HOUR, Duration, positive_millis, to_millis
from dispatcher.model.names import check_name, nearest, shown
from dispatcher.model.options import check_integer, check_names, check_priority
from dispatcher.model.redaction import hide_in_text, spellings_of
from dispatcher.model.signature import Signature

Delivery: TypeAlias = Literal["at-least-once", "at-most-once"]
Executor: TypeAlias = Literal["process"]
Errors: TypeAlias = type[BaseException] | Iterable[type[BaseException]] | Callable[[Any], object]
Backoff: TypeAlias = Duration | Callable[[int], Duration]

MAX_COUNT = 1_000_000
_LONGEST_BACKOFF = HOUR
_LONGEST_READABLE_PARTITION = 64


class Named(Protocol):
    @property
    def name(self) -> str: ...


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
    fair: bool
    ordered: bool
    expires: Duration | None
    executor: Executor | None
    retry_on: Errors | None
    on_failure: Named | str | None
    aliases: Iterable[str] | None
    redact: Iterable[str] | None
    budget: BudgetLike | None


@dataclass(frozen=True)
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
    fair: bool
    ordered: bool
    expires_ms: int | None
    in_process: bool
    retry_on: Callable[[BaseException], object]
    on_failure: str | None
    aliases: tuple[str, ...]
    redact: tuple[str, ...]
    budget: Budget | None

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases

    @cached_property
    def fields(self) -> dict[str, Any]:
        """What the header of each run gets from the version of the task that checked it."""
        fields = {"redact": self.redact, "expires": self.expires_ms}
        return {"signature": self.signature.digest} | {k: v for k, v in fields.items() if v}

    @cached_property
    def has_partitions(self) -> bool:
        """An order alone needs none: only the first run of each value is ever due."""
        return self.concurrency_key is not None and bool(
            self.fair or self.max_concurrency or self.rate
        )

    def dump(self, arguments: Mapping[str, Any]) -> tuple[bytes, dict[str, Any]]:
        """Checked arguments as JSON, and the header's fields that follow from them alone."""
        try:
            payload, values, fields = self.signature.dump(arguments)
        except InvalidArguments as error:
            if not (self.redact and isinstance(arguments, Mapping)):
                raise
            secrets = spellings_of([arguments.get(name) for name in self.redact])
            problems = {
                hide_in_text(field, secrets): hide_in_text(problem, secrets)
                for field, problem in error.problems.items()
            }
            raise InvalidArguments(self.name, problems) from None
        if self.concurrency_key is not None:
            fields |= self.place_for(self.partition_for(values))
        return payload, fields

    def retry_delay_ms(self, failures: int) -> int:
        """The wait after the run's `failures`-th failure."""
        if callable(self.backoff):
            return to_millis(self.backoff(failures), name="backoff")
        delay = min(self.backoff << min(failures - 1, 40), max(self.backoff, _LONGEST_BACKOFF))
        return round(delay * random.uniform(1, 1.25))

    def partition_for(self, values: Mapping[str, Any]) -> str:
        """Which value of the concurrency key a run with these arguments counts against."""
        assert self.concurrency_key is not None
        default = self.signature.parameters[self.concurrency_key].default
        text = to_json(values.get(self.concurrency_key, default), fallback=repr)
        if len(text) > _LONGEST_READABLE_PARTITION or self.concurrency_key in self.redact:
            return hashlib.blake2b(text, digest_size=16).hexdigest()
        return text.decode()

    def place_for(self, partition: str) -> dict[str, Any]:
        """The header's fields that put a run with the others of its value."""
        fields: dict[str, Any] = {"limit": partition} if self.has_partitions else {}
        return fields | {"ordered": True, "order": partition} if self.ordered else fields

    def prepare(self, arguments: Mapping[str, Any]) -> tuple[bytes, dict[str, Any]]:
        """As `dump` with all fields, for a schedule: the text is the same in every process."""
        payload, fields = self.dump(arguments)
        return self.signature.stabilise(payload), self.fields | fields


def define_task(name: str, handler: Callable[..., Any], options: TaskOptions) -> TaskDefinition:
    check_name(name, kind="task name")
    if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
        raise ValueError(f"Task {name!r}: a handler cannot be a generator. Return a list instead.")
    signature = Signature(name, handler)
    try:
        check_names(options, ["name", *TaskOptions.__annotations__], "a task option")
        backoff, expires = options.get("backoff", 1), options.get("expires")
        limit, rate = options.get("max_concurrency"), options.get("rate_limit")
        return TaskDefinition(
            name=name,
            handler=handler,
            signature=signature,
            is_async=inspect.iscoroutinefunction(handler)
            or inspect.iscoroutinefunction(type(handler).__call__),
            queue=check_name(options.get("queue", "default"), kind="queue name"),
            priority=check_priority(options.get("priority", 0)),
            timeout_ms=positive_millis(options.get("timeout", "5m"), name="timeout"),
            retries=check_integer(options.get("retries", 3), "retries", 0, MAX_COUNT),
            backoff=backoff if callable(backoff) else to_millis(backoff, name="backoff"),
            at_most_once=_is_at_most_once(options),
            max_concurrency=None
            if limit is None
            else check_integer(limit, "max_concurrency", 1, MAX_COUNT),
            concurrency_key=_concurrency_key(options, signature),
            rate=None if rate is None else _rate(rate),
            fair=_is_by_value(options, "fair"),
            ordered=_is_by_value(options, "ordered"),
            expires_ms=None if expires is None else positive_millis(expires, name="expires"),
            in_process=_is_in_process(options.get("executor")),
            retry_on=_retry_test(options.get("retry_on")),
            on_failure=_on_failure(options.get("on_failure")),
            aliases=_aliases(name, options.get("aliases")),
            redact=_redacted(options.get("redact"), signature),
            budget=read_budget(options.get("budget")),
        )
    except ValueError as error:
        raise ValueError(f"Task {name!r}: {error}") from None


def _is_at_most_once(options: TaskOptions) -> bool:
    delivery, choices = options.get("delivery", "at-least-once"), ("at-least-once", "at-most-once")
    if delivery not in choices:
        raise ValueError(
            f"delivery: must be {' or '.join(choices)}, but got {shown(delivery)}."
            f"{nearest(str(delivery), choices)}"
        )
    of_retries = "retries" if "retries" in options else options.get("retry_on") and "retry_on"
    if delivery == "at-most-once" and of_retries:
        raise ValueError(
            f"an at-most-once task is never retried by itself, so it takes no {of_retries}=. "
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
    if not any(map(options.get, ("max_concurrency", "rate_limit", "fair", "ordered"))):
        raise ValueError(
            "concurrency_key divides a limit: give max_concurrency or rate_limit too, or else "
            "fair=True or ordered=True."
        )
    return key


def _is_by_value(options: TaskOptions, name: Literal["fair", "ordered"]) -> bool:
    if not isinstance(given := options.get(name, False), bool):
        raise ValueError(f"{name}: must be True or False, but got {shown(given)}.")
    if given and options.get("concurrency_key") is None:
        raise ValueError(
            f"{name}=True goes by the values of one parameter. Name it, as in "
            'concurrency_key="tenant".'
        )
    if given and name == "ordered" and (options.get("max_concurrency") or 1) > 1:
        raise ValueError(
            "ordered=True runs one run of each value at a time. Leave out max_concurrency, or "
            "use fair=True in place of ordered."
        )
    return given


def _rate(text: object) -> tuple[int, int]:
    count, _, window = (part.strip() for part in str(text).partition("/"))
    if not (isinstance(text, str) and count.isdecimal() and window):
        raise ValueError(f'rate_limit: must be like "100/1m" or "5/s", but got {shown(text)}.')
    return (
        check_integer(int(count), "rate_limit", 1, MAX_COUNT),
        positive_millis(f"1{window}" if window.isalpha() else window, name="rate_limit"),
    )


def _is_in_process(executor: object) -> bool:
    if executor not in (None, "process"):
        raise ValueError(
            f'executor: must be "process", but got {shown(executor)}. Without it, an async def '
            "handler runs on the event loop and a plain def one in a thread."
        )
    return executor == "process"


def _retry_test(given: Any) -> Callable[[BaseException], object]:
    if given is None:
        return lambda error: True
    if callable(given) and not isinstance(given, type) and not inspect.iscoroutinefunction(given):
        test: Callable[[BaseException], object] = given
        return test
    classes = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        raise ValueError(
            "retry_on: must be exception classes, or a plain function that is given the error, "
            f"but got {shown(given)}."
        )
    return lambda error: isinstance(error, classes)


def _on_failure(given: object) -> str | None:
    name = getattr(given, "name", given)
    if not isinstance(name, str | None):
        raise ValueError(
            f"on_failure: must be a task or its name, but got {shown(given)}. Decorate the "
            "function with @app.task."
        )
    return name and check_name(name, kind="on_failure task's name")


def _names(given: object, option: str) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given or ()
    if not isinstance(names, Iterable):
        raise ValueError(f"{option}: must list names, but got {shown(given)}.")
    return tuple(dict.fromkeys(check_name(name, kind=f"name in {option}") for name in names))


def _aliases(name: str, given: object) -> tuple[str, ...]:
    if name in (aliases := _names(given, "aliases")):
        raise ValueError("aliases: lists former names, and this is its present one. Remove it.")
    return aliases


def _redacted(given: object, signature: Signature) -> tuple[str, ...]:
    for name in (names := _names(given, "redact")):
        if not signature.takes(name):
            raise ValueError(
                f"redact: {name!r} is not one of the handler's parameters."
                f"{nearest(name, signature.parameters)}"
            )
    return names
