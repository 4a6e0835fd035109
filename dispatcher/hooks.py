"""Where features, metrics, tracing and the test harness attach to the core's Python.

features.lua is the same for its scripts.
"""

from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from dispatcher.context.attempt import Attempt

Result = TypeVar("Result")
Middleware = Callable[[Any], Any]
"""A generator function that takes `ctx`."""


@dataclass(slots=True)
class Hooks:
    carriers: list[Callable[[str, str], dict[str, Any]]] = field(default_factory=list)
    """Each gives fields for the `meta` of a run or artifact that is being made."""

    on_enqueue: list[Callable[[str, dict[str, str]], object]] = field(default_factory=list)
    """Each is given the name of a new run's task, and may change its headers."""

    on_load: list[Callable[["Attempt"], None]] = field(default_factory=list)
    """Called before the handler of a run whose header is `hooked`."""

    on_resume: list[Callable[["Attempt"], Awaitable[None]]] = field(default_factory=list)
    """Awaited before the handler of a run that has stored a step or a wait."""

    before_step: list[Callable[["Attempt"], Awaitable[bool]]] = field(default_factory=list)
    """Each says whether a step may start. If not, its run goes back to be claimed again."""

    around_step: list[Callable[["Attempt", str], AbstractContextManager[object]]] = field(
        default_factory=list
    )
    """Each is given the name of a step whose function is about to run."""

    async_middleware: list[Middleware] = field(default_factory=list)
    middleware: list[Middleware] = field(default_factory=list)
    """Outermost first, and the async ones outside the plain."""

    around_thread: list[Callable[[], AbstractContextManager[object]]] = field(default_factory=list)
    """Each is entered in the thread, around blocking code of the user's that is not a handler."""

    on_error: list[Callable[["Attempt", BaseException], None]] = field(default_factory=list)
    """Called where the handler ran, as an attempt fails. A `Retry` that is granted is no error."""

    on_endings: list[Callable[[Sequence["Attempt"]], None]] = field(default_factory=list)
    """Called with each batch of attempts whose endings Redis has accepted."""

    is_harnessed: bool = False
    test_thread: Executor | None = None
    """Under a blocking harness, where handlers' blocking calls run."""

    def call_in_this_thread(self, function: Callable[..., Result], *args: Any) -> Result:
        """Within `around_thread`."""
        with ExitStack() as layers:
            for around in self.around_thread:
                layers.enter_context(around())
            return function(*args)

    def carried(self, action: str = "send", name: str = "") -> dict[str, Any]:
        """`action` is "enqueue" or "publish", and `name` the task's or the artifact type's."""
        fields: dict[str, Any] = {}
        for carrier in self.carriers:
            fields |= carrier(action, name)
        return fields
