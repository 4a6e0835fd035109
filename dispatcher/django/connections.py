"""Treats database connections around each attempt as Django does around a request.

Django ties a connection to a thread, and looks at its age only when that thread next has work. A
worker has many threads, mostly idle. So a connection that CONN_MAX_AGE lets live is taken off its
thread after the attempt, and is lent to the next or closed when its time is up.
"""

import asyncio
import contextlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django import db

from dispatcher.context.base import BaseContext, attempt_of
from dispatcher.duty import stop_all
from dispatcher.lifespan import ending_normally
from dispatcher.runtime import Runtime

_SWEEP_SECONDS = 1.0


def manage_connections(runtime: Runtime) -> None:
    """It may be called again, as it is when a test overrides INSTALLED_APPS."""
    hooks, lifespan = runtime.hooks, runtime.lifespan
    if _around_plain_handler in hooks.middleware:
        return

    def around_thread() -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if hooks.is_harnessed else _lender.lending()

    @contextlib.asynccontextmanager
    async def with_sweeping() -> AsyncIterator[Any]:
        async with ending_normally(lifespan()) as resources, _lender.sweeping():
            if not hooks.is_harnessed:  # what the lifespan has opened through the async ORM
                await sync_to_async(db.connections.close_all)()
            yield resources

    # Outermost, so that the app's own middleware can use the database too.
    hooks.middleware.insert(0, _around_plain_handler)
    hooks.async_middleware.insert(0, _around_async_code)
    hooks.around_thread.append(around_thread)
    runtime.lifespan = with_sweeping


def _around_plain_handler(ctx: BaseContext) -> Iterator[None]:
    attempt = attempt_of(ctx)
    if attempt.task.is_async or attempt.runtime.hooks.test_thread:
        yield
    else:
        with _lender.lending():
            yield


async def _around_async_code(ctx: BaseContext) -> AsyncIterator[None]:
    """Without a thread of its own, every attempt's queries would queue for one connection."""
    if attempt_of(ctx).runtime.hooks.is_harnessed:
        yield
        return
    thread = _OrmThread()
    try:
        async with ThreadSensitiveContext(executor=thread):
            yield
    finally:
        if (finishing := thread.finish()) and not ctx.cancelled:
            await asyncio.shield(asyncio.wrap_future(finishing))


class _OrmThread(ThreadPoolExecutor):
    """One attempt's thread for the async ORM. It starts at the first query, if there is one."""

    def __init__(self) -> None:
        super().__init__(1, "dispatcher-orm")
        self._lending: contextlib.ExitStack | None = None

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if self._lending is None:
            self._lending = contextlib.ExitStack()
            super().submit(self._lending.enter_context, _lender.lending())
        return super().submit(function, *args, **kwargs)

    def finish(self) -> Future[None] | None:
        finishing = super().submit(self._lending.close) if self._lending else None
        self.shutdown(wait=False)
        return finishing


class _Lender:
    def __init__(self) -> None:
        self._inherited: list[object] = []
        self._idle: defaultdict[str, list[Any]] = defaultdict(list)
        self._lock = threading.Lock()
        self._here = threading.local()

    def forget(self) -> None:
        """After a fork. Closing the parent's connections would end them for the parent too."""
        self._inherited.append(self._idle)
        self._idle, self._lock = defaultdict(list), threading.Lock()

    @contextlib.contextmanager
    def lending(self) -> Iterator[None]:
        """Around the use of the database by this thread."""
        if getattr(self._here, "is_lending", False):
            yield
            return
        self._take_back()  # whatever the thread has opened outside attempts
        self._lend()
        self._here.is_lending = True
        try:
            yield
        finally:
            self._here.is_lending = False
            self._take_back()

    @contextlib.asynccontextmanager
    async def sweeping(self) -> AsyncIterator[None]:
        async def sweep() -> None:
            while True:
                await asyncio.sleep(_SWEEP_SECONDS)
                if old := self._remove(_is_too_old):
                    await asyncio.to_thread(_close, old)

        sweeper = asyncio.create_task(sweep())
        try:
            yield
        finally:
            await stop_all([sweeper])
            if idle := self._remove(lambda connection: True):
                await asyncio.to_thread(_close, idle)

    def _lend(self) -> None:
        with self._lock:
            lent = [idle.pop() for idle in self._idle.values() if idle]
        for connection in lent:
            db.connections[connection.alias] = connection
            connection.queries_log.clear()
            # As with CONN_HEALTH_CHECKS: a person can reload a page, but a job may have no retry.
            connection.health_check_enabled = True
            _close_if_spent(connection)

    def _take_back(self) -> None:
        for connection in db.connections.all(initialized_only=True):
            _close_if_spent(connection)
            del db.connections[connection.alias]
            # One that was closed inside a transaction still seems open.
            if connection.connection is not None and not connection.in_atomic_block:
                if not connection.allow_thread_sharing:
                    connection.inc_thread_sharing()
                with self._lock:
                    self._idle[connection.alias].append(connection)

    def _remove(self, is_due: Callable[[Any], bool]) -> list[Any]:
        with self._lock:
            due = [each for idle in self._idle.values() for each in idle if is_due(each)]
            for connection in due:
                self._idle[connection.alias].remove(connection)
        return due


def _is_too_old(connection: Any) -> bool:
    return connection.close_at is not None and time.monotonic() >= connection.close_at


def _close_if_spent(connection: Any) -> None:
    with contextlib.suppress(db.Error):  # A broken connection must not fail the attempt.
        connection.close_if_unusable_or_obsolete()


def _close(connections: list[Any]) -> None:
    for connection in connections:
        with contextlib.suppress(db.Error):
            connection.close()


_lender = _Lender()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lender.forget)
