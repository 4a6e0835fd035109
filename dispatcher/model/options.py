"""The options of an enqueue, and the checks that a task's options share with them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypedDict

from dispatcher.model.durations import DAY, Duration, positive_millis, to_millis
from dispatcher.model.foreign_names import suggest_option
from dispatcher.model.names import check_name, shown
from dispatcher.model.times import parse_instant, to_epoch_millis
from dispatcher.model.user_headers import check_headers

MAX_PRIORITY = 1_000_000
MAX_KEY_LENGTH = 1024
_DEBOUNCES_AT_MOST = 10


class EnqueueOptions(TypedDict, total=False):
    delay: Duration | None
    at: datetime | str | None
    key: str | None
    key_ttl: Duration | None
    queue: str | None
    priority: int | None
    headers: Mapping[str, str] | None
    debounce: Duration | None
    debounce_max: Duration | None
    expires: Duration | None


def read_enqueue_options(options: EnqueueOptions, timezone: str = "UTC") -> dict[str, Any]:
    """The options that were given, checked, with times in milliseconds."""
    if not options:
        return {}
    check_names(options, list(EnqueueOptions.__annotations__), "an enqueue option")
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
    if "debounce" in given or "debounce_max" in given:
        given |= _read_debounce(given)
    if "expires" in given:
        given["expires"] = positive_millis(given["expires"], name="expires")
    if "queue" in given:
        check_name(given["queue"], kind="queue name")
    if "priority" in given:
        check_priority(given["priority"])
    if "headers" in given:
        given["headers"] = check_headers(given["headers"])
    return given


def _read_debounce(given: Mapping[str, Any]) -> dict[str, int]:
    if "debounce" not in given:
        raise ValueError("debounce_max bounds the wait of a debounce, so give debounce too.")
    if "key" not in given:
        raise ValueError("debounce collapses the enqueues that share a key, so it needs a key too.")
    if "delay" in given or "at" in given:
        raise ValueError("debounce says when the run is due, so leave out delay and at.")
    quiet = to_millis(given["debounce"], name="debounce")
    longest = _DEBOUNCES_AT_MOST * quiet
    if "debounce_max" in given:
        longest = to_millis(given["debounce_max"], name="debounce_max")
    if longest < quiet:
        raise ValueError("debounce_max: must be at least as long as debounce.")
    return {"debounce": quiet, "debounce_max": longest, "delay": quiet, "key_ttl": 0}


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


def check_names(options: Mapping[str, Any], known: list[str], what: str) -> None:
    for name in options:
        if name not in known:
            hint = suggest_option(name, known) or f" Choose from {', '.join(known)}."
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


def check_priority(value: object) -> int:
    return check_integer(value, "priority", -MAX_PRIORITY, MAX_PRIORITY)
