"""Tests days of schedule in moments: the real scheduler, worker and scripts, on a virtual clock."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, Self

from dispatcher.app import Dispatcher
from dispatcher.client.capture import capturing, using_store
from dispatcher.context.attempt import Attempt
from dispatcher.declare.startup import new_scheduler, new_worker
from dispatcher.duty import Outage
from dispatcher.logs import current_attempt
from dispatcher.model.durations import Duration, to_millis
from dispatcher.model.ids import new_id
from dispatcher.model.options import read_instant
from dispatcher.model.times import to_datetime
from dispatcher.runtime import runtime_of
from dispatcher.scheduler.idle import step_all
from dispatcher.store.address import MemoryAddress, find_address
from dispatcher.store.core import Store
from dispatcher.store.scratch import erase_namespace
from dispatcher.testing.blocking import BlockingHarness
from dispatcher.testing.clock import VirtualClock
from dispatcher.testing.enqueued import Enqueued
from dispatcher.worker.options import DEFAULT_CONCURRENCY, WorkerOptions
from dispatcher.worker.threads import Threads

_PATIENCE_SECONDS = 0.002
# A cancellation takes a turn of the event loop for each task that lies between it and a sleep.
_TURNS_TO_CANCEL = 20
_FOR_EVER = 10**13


class Harness:
    """Gives the app an empty store of its own, and runs it only inside `advance`.

    The store is fakeredis, or with `url` a fresh namespace on that server, which is much faster.
    Enter it with `async with`, or with a plain `with`, which gives a `BlockingHarness`.

    `raise_errors` has `advance` raise the error of a failed attempt. With `capture_clients`, which
    a plain `with` implies, every client that names no URL uses the harness's store.
    """

    def __init__(
        self,
        app: Dispatcher,
        *,
        start: datetime | str | None = None,
        url: str | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        raise_errors: bool = False,
        capture_clients: bool | None = None,
    ) -> None:
        self.raise_errors = raise_errors
        self._captures_clients = capture_clients
        self._errors: list[BaseException] = []
        self._test_thread: Threads | None = None
        self._app = app
        self._runtime = runtime_of(app)
        self._url = url
        self._concurrency = concurrency
        self._clock = VirtualClock(read_instant(start or datetime.now(UTC), "start"))
        self._sleeping: Counter[Attempt] = Counter()
        self._has_dead_worker = self._entered = False
        self._exits = contextlib.AsyncExitStack()

    @property
    def now(self) -> datetime:
        return to_datetime(self._clock.millis)

    async def advance(self, duration: Duration = 0) -> None:
        """Run all that falls due, in order, up to and including the end."""
        end = self._time_after(duration)
        await self._settle()
        while self._clock.millis < end and not self._errors:
            deadlines = [duty.next_deadline for duty in self._duties] + [self._clock.next_timer()]
            later = [time for time in deadlines if time is not None and time > self._clock.millis]
            await self._set_time(min([end, *later]))
            await self._settle()
        await self._worker.lease.renew()
        while await step_all(self._scheduler.upkeep):
            pass
        if errors := self._errors:
            self._errors = []
            for other in errors[1:]:
                errors[0].add_note(f"Another attempt failed at the same time: {other!r}")
            raise errors[0]

    def enqueued(self, task: object) -> list[dict[str, Any]]:
        """The arguments of each run of a task that has been enqueued so far, oldest first."""
        self._check_entered()
        return self._enqueued.of(task)

    async def outage(self, duration: Duration) -> None:
        """Let time pass with nothing running. The next `advance` recovers.

        Handlers that are asleep die with their worker, and start again once its lease has run out.
        """
        end = self._time_after(duration)
        exchange = self._worker.exchange
        if exchange.attempts.running and exchange.session is not None:
            exchange.lose(exchange.session)
            await asyncio.wait(_runners(exchange.attempts.running))
            self._has_dead_worker = True
        await self._set_time(end)

    async def sleep(self, duration: Duration) -> None:
        """For handlers: take this much virtual time."""
        attempt, awake = current_attempt.get(), asyncio.Event()
        millis = to_millis(duration, name="duration")
        if attempt is None:
            raise RuntimeError("clock.sleep is for handlers. In a test, await clock.advance(...).")
        if attempt.stop in ("lost", "drain"):
            raise asyncio.CancelledError  # its worker is gone, and no time will pass for it

        def wake() -> None:
            if not awake.is_set():
                self._sleeping -= Counter([attempt])
                awake.set()

        self._sleeping[attempt] += 1
        timer = self._clock.call_later(millis / 1000, wake)
        try:
            await awake.wait()
        finally:
            timer.cancel()
            wake()

    async def __aenter__(self) -> Self:
        app, runtime = self._app, self._runtime
        async with contextlib.AsyncExitStack() as exits:
            exits.enter_context(using_store(runtime, self._new_store()))
            exits.push_async_callback(app.aclose)
            exits.enter_context(self._watching())
            captures = self._captures_clients
            if captures or (captures is None and self._test_thread):
                exits.enter_context(capturing(runtime.store))
            if self._url is not None:
                exits.push_async_callback(erase_namespace, runtime.store)
            await self._set_time(self._clock.millis)
            self._scheduler = new_scheduler(runtime)
            self._worker = new_worker(
                runtime, WorkerOptions(self._concurrency), alone=False, clock=self._clock
            )
            if self._test_thread:
                self._worker.exchange.attempts.threads = self._test_thread
            self._duties = [self._scheduler.firing, *self._worker.duties]
            await exits.enter_async_context(self._scheduler.opened())
            await exits.enter_async_context(self._worker.opened())
            exits.push_async_callback(self._stop_handlers)
            await self._scheduler.election.step()
            self._exits, self._entered = exits.pop_all(), True
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._entered = False
        await self._exits.aclose()

    def __enter__(self) -> BlockingHarness:
        with contextlib.ExitStack() as exits:
            blocking = BlockingHarness(self, self._runtime)
            exits.callback(setattr, self, "_test_thread", None)
            self._test_thread = blocking.threads
            exits.enter_context(blocking.opened())
            self._blocking_exits = exits.pop_all()
        return blocking

    def __exit__(self, *exception: object) -> None:
        self._blocking_exits.close()

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        hooks, self._enqueued, self._errors = self._runtime.hooks, Enqueued(self._runtime), []
        was_harnessed, hooks.is_harnessed = hooks.is_harnessed, True
        hooks.on_error.append(self._note_error)
        hooks.on_endings.append(self._enqueued.remember)
        try:
            yield
        finally:
            hooks.on_endings.remove(self._enqueued.remember)
            hooks.on_error.remove(self._note_error)
            hooks.is_harnessed = was_harnessed

    def _note_error(self, attempt: Attempt, error: BaseException) -> None:
        # On the test's thread, Ctrl-C and a test runner's timeout are raised inside the handler.
        of_handlers = Exception | SystemExit | asyncio.CancelledError | BaseExceptionGroup
        if self.raise_errors or (self._test_thread and not isinstance(error, of_handlers)):
            error.add_note(f"In attempt {attempt.number} of the task {attempt.task.name!r}.")
            self._errors.append(error)

    def _check_entered(self) -> None:
        if not self._entered:
            raise RuntimeError(
                "Use the harness as `async with Harness(app) as clock:`, or in a plain `with`."
            )

    def _time_after(self, duration: Duration) -> int:
        self._check_entered()
        return self._clock.millis + to_millis(duration, name="duration")

    def _new_store(self) -> Store:
        # With no rival, one election serves for good.
        settings = self._runtime.settings.model_copy(
            update={"leader_lease": _FOR_EVER, "replicas": 0}
        )
        if self._url is None:
            return Store(settings, MemoryAddress(private=True))
        settings = settings.model_copy(update={"namespace": f"harness-{new_id()}"})
        return Store(settings, find_address(self._url, settings.namespace))

    async def _set_time(self, millis: int) -> None:
        self._clock.millis = millis
        await self._runtime.store.call("clock", {"set": millis})

    async def _settle(self) -> None:
        """Do all that is due at this instant. Runs end before others start, as they came first."""
        exchange, outage = self._worker.exchange, Outage("harness")
        if exchange.attempts.running or self._has_dead_worker:
            await self._worker.lease.renew()
        await exchange.join()
        await self._recover()
        while True:
            self._clock.ring_due_timers()
            await self._let_handlers_run()
            moved = await exchange.call(0, outage)
            moved = moved or await step_all(self._duties) or bool(exchange.attempts.ended)
            if not moved and not self._awake() and self._clock.next_timer() != self._clock.millis:
                return

    def _awake(self) -> list[Attempt]:
        running = self._worker.exchange.attempts.running
        return [attempt for attempt in running if not self._sleeping[attempt]]

    async def _let_handlers_run(self) -> None:
        stopping = any(attempt.stop for attempt in self._worker.exchange.attempts.running)
        for _ in range(_TURNS_TO_CANCEL if stopping else 1):
            await asyncio.sleep(0)
        # Only briefly: a handler may itself be waiting for another run.
        if awake := self._awake():
            await asyncio.wait(_runners(awake), timeout=_PATIENCE_SECONDS)

    async def _recover(self) -> None:
        """Nothing polls in virtual time, so look for lapsed leases only while there can be one."""
        if self._has_dead_worker:
            # A jump of this clock is no outage of Redis, after which workers would get more time.
            while (await self._runtime.store.call("recover", {"lease": _FOR_EVER})).answer.get(
                "more"
            ):
                pass
            self._has_dead_worker = len((await self._app.status()).workers) > 1
        if self._has_dead_worker:
            self._clock.call_later(self._scheduler.upkeep[0].interval, lambda: None)

    async def _stop_handlers(self) -> None:
        attempts = self._worker.exchange.attempts
        attempts.stop_all("drain")
        if attempts.running:
            await asyncio.wait(_runners(attempts.running), timeout=1)


def _runners(attempts: Iterable[Attempt]) -> list[asyncio.Task[None]]:
    return [attempt.runner for attempt in attempts if attempt.runner is not None]
