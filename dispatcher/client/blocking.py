"""A handle on one run, for code without an event loop."""

from contextvars import ContextVar
from typing import Any, Generic

from typing_extensions import TypeVar

from dispatcher.client.runs import Run
from dispatcher.logs import current_attempt
from dispatcher.model.durations import Duration
from dispatcher.model.records import RunInfo, RunStatus
from dispatcher.store import background
from dispatcher.store.core import Store

Result = TypeVar("Result", covariant=True, default=Any)

stands_still: ContextVar[Store | None] = ContextVar("stands_still", default=None)
"""In a test, the store of its blocking harness, in which no run ends unless the test advances."""


class BlockingRun(Generic[Result]):
    """One dispatch of a task. `duplicate` is true if an enqueue found its key already taken."""

    def __init__(self, run: Run[Result]) -> None:
        self._run = run
        self.id = run.id
        self.duplicate = run.duplicate

    def result(self, timeout: Duration | None = None) -> Result:
        """Wait for the handler's value. Raises `RunFailed`, `TimeoutError` or `RunNotFound`."""
        store = self._run._runtime.store  # noqa: SLF001
        if stands_still.get() is not store or current_attempt.get() is not None:
            return background.blocking.run(self._run.result(timeout))
        try:
            return background.blocking.run(self._run.result(0))
        except TimeoutError:
            mend = "Runs execute only in the harness's advance(), so call that first."
            raise TimeoutError(f"Run {self.id} has not ended. {mend}") from None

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
