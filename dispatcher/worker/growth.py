"""Learns which tasks add more to Redis than they take from it, for when it is full."""

import logging
from collections.abc import Sequence

from dispatcher.context.attempt import Attempt
from dispatcher.logs import log_event

_BYTES_BETWEEN_LOOKS = 256 * 1024
_LARGE_RESULT = 4096


class Growth:
    """Asking Redis for its memory costs, so a worker asks only after it has written enough."""

    def __init__(self) -> None:
        self._is_full = False
        self._written = _BYTES_BETWEEN_LOOKS
        self._tasks: set[str] = set()

    def to_report(self, ended: Sequence[Attempt], size: int) -> list[str] | None:
        """`growing` for the exchange that commits `ended`, which take `size` bytes."""
        self._written += size
        if not self._is_full and self._written < _BYTES_BETWEEN_LOOKS:
            return None
        self._written = 0
        self._tasks.update(attempt.task.name for attempt in ended if _grows(attempt))
        return sorted(self._tasks)

    def hear(self, is_full: bool) -> None:
        if is_full and not self._is_full:
            log_event(logging.WARNING, "redis_full", tasks=sorted(self._tasks), error=_FULL)
        self._is_full = is_full
        if not is_full:
            self._tasks.clear()


def _grows(attempt: Attempt) -> bool:
    """Its arguments count against what it has added, since a full Redis drops them."""
    result = max(0, len(attempt.ending.report) - _LARGE_RESULT)
    return attempt.output_bytes + result > len(attempt.arguments)


_FULL = (
    "Redis is past its maxmemory, so tasks that add children, artifacts or large results go last, "
    "and wait while it is a tenth over. Give Redis more memory, or shorten retention"
)
