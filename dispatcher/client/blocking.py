"""A handle on one run, for code without an event loop."""

from typing import Any, Generic

from typing_extensions import TypeVar

from dispatcher.client.runs import Run
from dispatcher.model.durations import Duration
from dispatcher.model.records import RunInfo, RunStatus
from dispatcher.store import background

Result = TypeVar("Result", covariant=True, default=Any)


class BlockingRun(Generic[Result]):
    """One dispatch of a task. `duplicate` is true if an enqueue found its key already taken."""

    def __init__(self, run: Run[Result]) -> None:
        self._run = run
        self.id = run.id
        self.duplicate = run.duplicate

    def result(self, timeout: Duration | None = None) -> Result:
        """Wait for the handler's value. Raises `RunFailed`, `TimeoutError` or `RunNotFound`."""
        return background.blocking.run(self._run.result(timeout))

    def status(self) -> RunStatus:
        return background.blocking.run(self._run.status())

    def info(self) -> RunInfo:
        """Everything on record about the run, as of now."""
        return background.blocking.run(self._run.info())

    def cancel(self) -> bool:
        """Returns false if the run had already ended. A running one commits nothing from now on."""
        return background.blocking.run(self._run.cancel())

    def __repr__(self) -> str:
        return f"<BlockingRun {self.id}>"
