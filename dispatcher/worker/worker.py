"""A worker's life: join, work, drain, leave."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from dispatcher.clock import Clock
from dispatcher.duty import Duty, stop_all
from dispatcher.errors import DispatcherError, WorkerStuck
from dispatcher.lifespan import ending_normally
from dispatcher.logs import log_event
from dispatcher.runtime import Runtime
from dispatcher.worker.attempts import LEAST_SECONDS_TO_STOP
from dispatcher.worker.exchange import Exchange
from dispatcher.worker.hints import CancelHints, WorkHints
from dispatcher.worker.lease import Lease
from dispatcher.worker.options import WorkerOptions

_SETTLE_POLL_SECONDS = 0.005
_SECONDS_TO_REPORT = 2.0


class Worker:
    def __init__(
        self, runtime: Runtime, options: WorkerOptions, duties: Sequence[Duty], clock: Clock
    ) -> None:
        self.duties = duties
        self._runtime = runtime
        self._options = options
        self._stuck = asyncio.Event()
        self.exchange = Exchange(runtime, options, clock, self._stuck.set)
        self.lease = Lease(self.exchange, runtime.settings.lease, options.on_hang)

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Inside this, the worker has its resources and a session, but no loop is running."""
        async with ending_normally(self._runtime.lifespan()) as self.exchange.resources:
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
        store, exchange = self._runtime.store, self.exchange
        async with self.opened():
            log_event(
                logging.INFO,
                "worker_started",
                worker=exchange.name,
                tasks=len(self._runtime.tasks),
                queues=self._options.queues,
                concurrency=self._options.concurrency,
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
                    exchange.attempts.stop_all("drain")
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
        attempts, quiet = self.exchange.attempts, self.exchange.quiet

        async def settle(seconds: float, done: Callable[[], bool]) -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not done() and not any(task.done() for task in essentials):  # noqa: ASYNC110
                        await asyncio.sleep(_SETTLE_POLL_SECONDS)

        log_event(logging.INFO, "worker_draining", running=len(attempts.running))
        await settle(
            self._runtime.settings.drain / 1000,
            lambda: attempts.running <= attempts.stuck and quiet.is_set(),
        )
        attempts.stop_all("drain")
        await settle(LEAST_SECONDS_TO_STOP, lambda: attempts.running <= attempts.stuck)
        await settle(_SECONDS_TO_REPORT, quiet.is_set)
        log_event(logging.INFO, "worker_stopped", unfinished=len(attempts.running))

    def _raise_if_stuck(self) -> None:
        attempts = self.exchange.attempts
        if stuck := attempts.running | attempts.stuck:
            names = ", ".join(sorted({attempt.task.name for attempt in stuck}))
            raise WorkerStuck(
                f"A handler of {names} did not stop in time, so this worker has to be restarted. "
                "Its run is recovered when the lease runs out. Give blocking calls their own "
                "timeouts, or raise DISPATCHER_DRAIN."
            )
