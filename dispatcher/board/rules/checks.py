"""Checks on the options that board calls take. Each error names the option."""

import inspect
from collections.abc import Iterable

from dispatcher.model.names import shown


def check_count(count: object, option: str, most: int | None = None) -> None:
    if isinstance(count, bool) or not isinstance(count, int) or count < 1:
        raise ValueError(f"{option} must be a whole number of 1 or more, got {count!r}")
    if most is not None and count > most:
        raise ValueError(f"{option} can be at most {most:,}, got {count:,}")


def to_labels(labels: str | Iterable[str] | None, option: str) -> frozenset[str]:
    """Read tags or names. A bare string is one label, never a set of letters."""
    if labels is None:
        return frozenset()
    several = isinstance(labels, Iterable) and not isinstance(labels, str | bytes)
    items: Iterable[object] = labels if several else [labels]
    return frozenset(check_label(label, option) for label in items)


def check_label(label: object, option: str) -> str:
    if not (isinstance(label, str) and 0 < len(label) <= 512 and label.isprintable()):
        raise ValueError(
            f"{option} takes printable text of 1 to 512 characters, got {shown(label)}"
        )
    return label


def check_plain_function(function: object, what: str) -> None:
    if not callable(function):
        raise ValueError(f"{what} must be a function, got {function!r}")
    # Its coroutine would count as true, and so match everything.
    if inspect.iscoroutinefunction(function):
        raise ValueError(f"{what} must be a plain function, not async; it runs in a thread")


def check_read(where: object, limit: object) -> None:
    if where is not None:
        check_plain_function(where, "where=")
    if limit is not None:
        check_count(limit, "limit=")
