"""Work that another program has handed in, and that a worker has read."""

from typing import Any, NamedTuple

NO_TASK = "?"


class Submission(NamedTuple):
    """With an `error` it is recorded as a failed run, and never starts."""

    spec: dict[str, Any]
    arguments: bytes
    error: str | None = None
