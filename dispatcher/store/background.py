"""An event loop on a thread of its own, through which blocking code makes async calls."""

import asyncio
import os
import selectors
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")


class BackgroundLoop:
    """Starts on first use, and again after a fork, which no thread survives."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loop: asyncio.AbstractEventLoop | None
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def submit(self, coroutine: Coroutine[Any, Any, Result]) -> Future[Result]:
        with self._lock:
            if self._loop is None:
                self._loop = _new_loop()
                threading.Thread(
                    target=self._loop.run_forever, name=self._name, daemon=True
                ).start()
            return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def run(self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        future = self.submit(coroutine)
        try:
            return future.result()
        finally:
            future.cancel()

    @property
    def started(self) -> bool:
        return self._loop is not None

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._loop = None


def _new_loop() -> asyncio.AbstractEventLoop:
    # A forked child shares its parent's epoll set, so closing a socket that it inherited would
    # leave the parent deaf on it. poll keeps nothing in the kernel.
    if hasattr(selectors, "PollSelector"):
        return asyncio.SelectorEventLoop(selectors.PollSelector())
    return asyncio.new_event_loop()


blocking = BackgroundLoop("dispatcher-blocking")
"""For calls made by plain `def` code."""

renewals = BackgroundLoop("dispatcher-leases")
"""For lease renewals alone, so that no handler can delay one."""
