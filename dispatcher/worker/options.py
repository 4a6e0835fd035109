"""How one worker is to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dispatcher.model.names import check_name
from dispatcher.model.tasks import check_integer

DEFAULT_CONCURRENCY = 64
MAX_CONCURRENCY = 100_000


@dataclass
class WorkerOptions:
    concurrency: int = DEFAULT_CONCURRENCY
    queues: Sequence[str] | None = None
    on_hang: Callable[[], None] | None = None
    """Called, on another thread, if a handler has seized the event loop."""

    def __post_init__(self) -> None:
        check_integer(self.concurrency, "concurrency", 1, MAX_CONCURRENCY)
        names = [self.queues] if isinstance(self.queues, str) else self.queues or ()
        self.queues = [check_name(name, kind="queue name") for name in names] or None
