"""Every exception that the library raises or reacts to, besides `ValueError` for bad input."""

import re
import sys
from collections.abc import Mapping
from datetime import timedelta


class DispatcherError(Exception):
    """The base of the library's errors."""


class Retry(Exception):
    """Raised by a handler to be tried again, `after` a delay of its choice or the usual backoff."""

    def __init__(self, reason: str = "", *, after: timedelta | float | str | None = None) -> None:
        super().__init__(reason)
        self.after = after


class Fail(Exception):
    """Raised by a handler to end its run as failed, whatever retries are left."""


class InvalidArguments(DispatcherError, ValueError):
    """Arguments do not fit the task, or cannot be stored. `problems` has a message by field."""

    def __init__(self, task: str, problems: Mapping[str, str]) -> None:
        super().__init__(task, dict(problems))
        self.task = task
        self.problems = dict(problems)

    def __str__(self) -> str:
        details = "; ".join(f"{field}: {problem}" for field, problem in self.problems.items())
        return f"Bad arguments for task {self.task!r}: {details}"


class TooLarge(DispatcherError, ValueError):
    """Something is past one of the stated limits. Nothing was written."""


class RunFailed(DispatcherError):
    """The run ended `failed`, `cancelled` or `lost`."""

    def __init__(self, run_id: str, status: str, error: str, traceback: str | None = None) -> None:
        super().__init__(run_id, status, error, traceback)
        self.run_id = run_id
        self.status = status
        self.error = error
        self.traceback = traceback

    def __str__(self) -> str:
        return f"Run {self.run_id} ended {self.status}: {self.error}"


class RunNotFound(DispatcherError, LookupError):
    """There is no such run, or its record has been trimmed."""

    def __init__(self, run_id: str) -> None:
        super().__init__(run_id)
        self.run_id = run_id

    def __str__(self) -> str:
        return (
            f"There is no run {self.run_id!r}. Check the id and the namespace; "
            "finished runs are also trimmed once past their retention."
        )


class ScheduleNotFound(DispatcherError, LookupError):
    """There is no schedule of that id."""


class Conflict(DispatcherError, ValueError):
    """The request is well formed, but the present state of a run or schedule rules it out."""


class LeaseLost(DispatcherError):
    """The attempt was cancelled, timed out or reclaimed, so its write was refused."""


class RedisUnavailable(DispatcherError, ConnectionError):
    """Redis could not be reached, or could not take the call for now."""

    enqueued: tuple[str, ...] = ()
    """If `enqueue_many` was cut short, the ids of the runs that it had stored by then."""


class RedisFull(RedisUnavailable):
    """Redis is at `maxmemory` and refused new work. Nothing was written."""


class OutcomeUnknown(RedisUnavailable):
    """A write got no answer, or too few replicas. It may stand; `id` is how to find out."""

    def __init__(self, message: str, id: str | None = None) -> None:
        super().__init__(message)
        self.id = id


class RedisUnusable(DispatcherError):
    """Redis answered, but trying again cannot help: too old, wrong password, a newer format."""


class WorkerStuck(DispatcherError):
    """A handler would not stop. Only the end of its process can stop it now."""


class MissingExtra(DispatcherError, ImportError):
    """A feature needs an optional dependency that is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. Add cadence-dispatcher[{extra}] to your "
            f"requirements, or run: {_install_command(extra)}"
        )


def _install_command(extra: str) -> str:
    """It names the extra's own packages, and so works wherever this one was installed from."""
    import importlib.metadata
    import shlex

    try:
        package = importlib.metadata.distribution("cadence-dispatcher")
    except importlib.metadata.PackageNotFoundError:
        return f'pip install ".[{extra}]" in its checkout'
    of_extra = re.compile(rf"(.+?) *; *extra == .{re.escape(extra)}.")
    needed = [match[1] for each in package.requires or () if (match := of_extra.fullmatch(each))]
    # An environment that uv has made has no pip.
    if (package.read_text("INSTALLER") or "").strip() == "uv":
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *needed])
    return shlex.join([sys.executable, "-m", "pip", "install", *needed])
