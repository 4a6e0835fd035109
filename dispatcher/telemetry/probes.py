"""What `/healthz` and `/readyz` say of one scheduler or worker process.

Each is asked on a thread of the metrics port, which needs no token. So a reason never says where
Redis is.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import NamedTuple

from dispatcher.errors import DispatcherError
from dispatcher.scheduler.scheduler import Scheduler
from dispatcher.store.core import Store
from dispatcher.worker.worker import Worker

SECONDS_TO_ANSWER = 2.0

Probe = Callable[[], str | None]
"""Returns what is wrong, or None. It blocks."""


class Probes(NamedTuple):
    health: Probe
    readiness: Probe


def probes_of(store: Store, worker: Worker | None, scheduler: Scheduler | None = None) -> Probes:
    """Call it on the loop that is to be watched."""
    loop = asyncio.get_running_loop()

    def health() -> str | None:
        turned = threading.Event()
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(turned.set)
        return None if turned.wait(SECONDS_TO_ANSWER) else "the event loop is blocked"

    def readiness() -> str | None:
        if worker and not worker.exchange.accepting:
            return "the worker is draining"
        if trouble := health() or _ask_redis(store, loop):
            return trouble
        if scheduler and not scheduler.has_started:
            return "the scheduler is starting"
        return "the worker is starting" if worker and worker.exchange.session is None else None

    return Probes(health, readiness)


def _ask_redis(store: Store, loop: asyncio.AbstractEventLoop) -> str | None:
    asking = asyncio.run_coroutine_threadsafe(store.call("clock", patience=0), loop)
    try:
        asking.result(SECONDS_TO_ANSWER)
    except (DispatcherError, TimeoutError):
        asking.cancel()
        return "Redis cannot be used"
    return None
