"""A worker's life: join, work, drain, leave."""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from dispatcher.clock import Clock
from dispatcher.context.attempt import Attempt
from dispatcher.duty import Duty, stop_all
from dispatcher.errors import DispatcherError, WorkerStuck
from dispatcher.lifespan import ending_normally
from dispatcher.logs import hear_app, log_event
from dispatcher.runtime import Runtime
from dispatcher.worker.attempts import LEAST_SECONDS_TO_STOP
from dispatcher.worker.containment import Contexts, contained
from dispatcher.worker.exchange import Exchange
from dispatcher.worker.farewell import Farewell
from dispatcher.worker.hints import CancelHints, ProcessHints, WorkHints
from dispatcher.worker.lease import Lease
from dispatcher.worker.options import WorkerOptions
from dispatcher.worker.processes.pool import ProcessPool

_SETTLE_POLL_SECONDS = 0.005
_SECONDS_TO_REPORT = 1.0
_MILLIS_TO_EXIT = 2000


class Worker:
    def __init__(
        self, runtime: Runtime, options: WorkerOptions, duties: Sequence[Duty], clock: Clock
    ) -> None:
        self.duties = duties
        self._runtime = runtime
        self._options = options
        self._loop = asyncio.get_running_loop()
        self._retiring = asyncio.Event()
        self.exchange = Exchange(runtime, options, clock, self._retire)
        self.farewell = Farewell(
            self.exchange, _MILLIS_TO_EXIT if options.exit else runtime.settings.lease
        )
        self.lease = Lease(self.exchange, runtime.settings.lease, self._leave_hung_loop)

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Inside this, the worker has its resources and a session, but no loop is running."""
        exchange = self.exchange
        async with contextlib.AsyncExitStack() as exits:
            lifespan = ending_normally(self._runtime.lifespan())
            exchange.resources = await exits.enter_async_context(lifespan)
            exits.enter_context(hear_app())
            exits.enter_context(contained())
            exchange.attempts.contexts = Contexts()
            if self._options.load_app is not None:
                pool = ProcessPool(
                    self._runtime, self._options, exchange.look_for_work, self._retire
                )
                exchange.attempts.processes = pool
                await exits.enter_async_context(pool.opened())
            exits.push_async_callback(self._leave)
            for feature in self._runtime.features.values():
                await feature.check_fleet()
            await exchange.join()
            yield

    @contextlib.asynccontextmanager
    async def working(self, *, until_idle: bool = False) -> AsyncIterator[Callable[[], Any]]:
        """Work in the background, and drain on the way out.

        Yields a function to await, which returns only if the worker cannot or will not go on.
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
            feeders.append(asyncio.create_task(self._finish_when_retiring()))
            hints: list[Duty] = [WorkHints(store, exchange, claims_ahead=not until_idle)]
            hints.append(CancelHints(store, exchange))
            if exchange.attempts.processes:
                hints.append(ProcessHints(store, exchange))
            loops = [self.lease.keep(), *(each.run() for each in hints)]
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

    def _retire(self, reason: str) -> None:
        if not self._retiring.is_set():
            log_event(logging.INFO, "worker_retiring", reason=reason)
            self.exchange.accepting = False
            self._retiring.set()

    async def _finish_when_retiring(self) -> None:
        """Nobody is waiting for it to leave, so its healthy runs get the time that they need."""
        await self._retiring.wait()
        if self._options.on_retiring:
            self._options.on_retiring()
        await self.exchange.stop_accepting()
        await self._settle(math.inf, self._only_stuck_are_left)

    async def _drain(self, essentials: list[asyncio.Task[None]]) -> None:
        attempts, quiet = self.exchange.attempts, self.exchange.quiet

        async def settle(seconds: float, done: Callable[[], bool]) -> None:
            await self._settle(seconds, lambda: done() or any(task.done() for task in essentials))

        log_event(logging.INFO, "worker_draining", running=len(attempts.running))
        await self.exchange.stop_accepting()
        seconds = self._runtime.settings.drain / 1000
        ends_at = self._loop.time() + seconds
        await settle(seconds, lambda: self._only_stuck_are_left() and quiet.is_set())
        if attempts.processes:
            attempts.processes.seconds_to_exit = ends_at - self._loop.time()
        attempts.stop_all("drain")
        await settle(LEAST_SECONDS_TO_STOP, self._only_stuck_are_left)
        await settle(_SECONDS_TO_REPORT, quiet.is_set)
        log_event(logging.INFO, "worker_stopped", unfinished=len(attempts.running))

    def _only_stuck_are_left(self) -> bool:
        return self.exchange.attempts.running <= self.exchange.attempts.stuck

    @staticmethod
    async def _settle(seconds: float, done: Callable[[], bool]) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if seconds == math.inf else seconds):
                while not done():  # noqa: ASYNC110
                    await asyncio.sleep(_SETTLE_POLL_SECONDS)

    async def _leave(self) -> None:
        await self.farewell.say()
        self.exchange.close()
        with contextlib.suppress(DispatcherError):
            for duty in self.duties:
                await duty.aclose()

    async def _leave_hung_loop(self) -> None:
        """Called on the lease's thread."""
        if self._options.exit:
            if self._options.on_retiring:
                self._options.on_retiring()
            await self.farewell.say()
            self._options.exit()
        # The process is somebody else's. If its loop ever turns again, the worker joins anew.
        await self.farewell.end_session(cut_short := list[Attempt]())
        for stoppable in filter(None, (attempt.stoppable for attempt in cut_short)):
            self._loop.call_soon_threadsafe(stoppable.cancel)

    def _raise_if_stuck(self) -> None:
        stuck = {*self.farewell.left_running, *self.exchange.attempts.stuck}
        if names := ", ".join(sorted({attempt.task.name for attempt in stuck})):
            raise WorkerStuck(
                f"A handler of {names} did not stop in time, so this worker has to be restarted. "
                'Give blocking calls their own timeouts, or use executor="process", whose '
                "handlers can be killed."
            )
