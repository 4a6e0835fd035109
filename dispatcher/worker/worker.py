"""A worker's life: join, work, drain, leave."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from dispatcher.client.task import Task
from dispatcher.client.writer import Writer
from dispatcher.clock import Clock
from dispatcher.context.attempt import Host
from dispatcher.duty import Duty, stop_all
from dispatcher.errors import DispatcherError, WorkerStuck
from dispatcher.lifespan import ending_normally
from dispatcher.logs import log_event
from dispatcher.model.names import check_name
from dispatcher.model.tasks import check_integer
from dispatcher.worker.exchange import Exchange
from dispatcher.worker.floor import LEAST_SECONDS_TO_STOP
from dispatcher.worker.hints import CancelHints, WorkHints
from dispatcher.worker.lease import Lease

DEFAULT_CONCURRENCY = 64
MAX_CONCURRENCY = 100_000
_SETTLE_POLL_SECONDS = 0.005
_SECONDS_TO_REPORT = 2.0


class Worker:
    def __init__(
        self,
        writer: Writer,
        tasks: Mapping[str, Task[..., Any]],
        *,
        lifespan: Callable[[], AbstractAsyncContextManager[Any]],
        duties: Sequence[Duty] = (),
        concurrency: int = DEFAULT_CONCURRENCY,
        queues: Sequence[str] | None = None,
        clock: Clock | None = None,
        on_hang: Callable[[], None] | None = None,
    ) -> None:
        """`on_hang` is called, on another thread, if a handler has seized the event loop."""
        check_integer(concurrency, "concurrency", 1, MAX_CONCURRENCY)
        names = [queues] if isinstance(queues, str) else queues or ()
        self.queues = [check_name(name, kind="queue name") for name in names] or None
        self.duties = duties
        self.tasks = {name: task._definition for name, task in tasks.items()}
        self._concurrency = concurrency
        self._lifespan = lifespan
        self._settings = writer.store.settings
        self._stuck = asyncio.Event()
        name = f"{socket.gethostname()}:{os.getpid()}"
        self._host = Host(name, writer, clock or Clock(), tasks.get)
        self.exchange = Exchange(self._host, self.tasks, self.queues, concurrency, self._stuck.set)
        self.lease = Lease(self.exchange, self._settings.lease, on_hang)

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Inside this, the worker has its resources and a session, but no loop is running."""
        async with ending_normally(self._lifespan()) as self._host.resources:
            try:
                await self.exchange.join()
                yield
            finally:
                self.exchange.close()
                with contextlib.suppress(DispatcherError):
                    for duty in self.duties:
                        await duty.aclose()
                    if self.exchange.session is not None:
                        await self.exchange.session.leave()

    @contextlib.asynccontextmanager
    async def working(self, *, until_idle: bool = False) -> AsyncIterator[Callable[[], Any]]:
        """Work in the background, and drain on the way out.

        Yields a function to await, which returns only if an essential loop has ended.
        With `until_idle` the caller steps the duties, and no claim is left waiting in Redis.
        """
        store, exchange = self._host.writer.store, self.exchange
        async with self.opened():
            log_event(
                logging.INFO,
                "worker_started",
                worker=self._host.name,
                tasks=len(self.tasks),
                queues=self.queues,
                concurrency=self._concurrency,
            )
            intake = () if until_idle else self.duties
            feeders: list[asyncio.Task[Any]] = [asyncio.create_task(duty.run()) for duty in intake]
            feeders.append(asyncio.create_task(self._stuck.wait()))
            hints = WorkHints(store, exchange, claims_ahead=not until_idle)
            loops = [self.lease.keep(), hints.run(), CancelHints(store, exchange).run()]
            loops += map(exchange.run_channel, range(exchange.channels))
            essentials = [asyncio.create_task(loop) for loop in loops]
            try:
                yield lambda: asyncio.wait(
                    feeders + essentials, return_when=asyncio.FIRST_COMPLETED
                )
            finally:
                for feeder in feeders:
                    feeder.cancel()
                try:
                    await exchange.stop_accepting()
                    await self._drain(essentials)
                finally:
                    exchange.floor.stop_all("drain")
                    await stop_all(feeders + essentials)
            self._raise_if_stuck()

    async def run(self) -> None:
        """Work until cancelled, then drain."""
        try:
            async with self.working() as trouble:
                await trouble()
        except asyncio.CancelledError:
            self._raise_if_stuck()
            raise

    async def _drain(self, essentials: list[asyncio.Task[None]]) -> None:
        floor, quiet = self.exchange.floor, self.exchange.quiet

        async def settle(seconds: float, done: Callable[[], bool]) -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not done() and not any(task.done() for task in essentials):  # noqa: ASYNC110
                        await asyncio.sleep(_SETTLE_POLL_SECONDS)

        log_event(logging.INFO, "worker_draining", running=len(floor.running))
        await settle(
            self._settings.drain / 1000, lambda: floor.running <= floor.stuck and quiet.is_set()
        )
        floor.stop_all("drain")
        await settle(LEAST_SECONDS_TO_STOP, lambda: floor.running <= floor.stuck)
        await settle(_SECONDS_TO_REPORT, quiet.is_set)
        log_event(logging.INFO, "worker_stopped", unfinished=len(floor.running))

    def _raise_if_stuck(self) -> None:
        floor = self.exchange.floor
        if stuck := floor.running | floor.stuck:
            names = ", ".join(sorted({attempt.task.name for attempt in stuck}))
            raise WorkerStuck(
                f"A handler of {names} did not stop in time, so this worker has to be restarted. "
                "Its run is recovered when the lease runs out. Give blocking calls their own "
                "timeouts, or raise DISPATCHER_DRAIN."
            )
