"""The harness for plain tests.

Its event loop turns on a thread of its own, since a handler's `ctx.blocking` calls wait on that
loop. While the test waits for the loop, it lends its thread to the handlers.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Executor, Future
from datetime import datetime
from typing import TYPE_CHECKING, Any

from dispatcher.client.blocking import stands_still
from dispatcher.logs import current_attempt
from dispatcher.model.durations import Duration
from dispatcher.runtime import Runtime
from dispatcher.worker.threads import Threads

if TYPE_CHECKING:
    from dispatcher.testing.harness import Harness


class BlockingHarness:
    """What `with Harness(app)` gives. Blocking code of handlers runs on the test's thread."""

    def __init__(self, harness: "Harness", runtime: Runtime) -> None:
        self._harness = harness
        self._runtime = runtime
        self._loop = asyncio.new_event_loop()
        self.threads = Threads(self._loop, lent=1, grows=False)

    @property
    def now(self) -> datetime:
        return self._harness.now

    @property
    def raise_errors(self) -> bool:
        """Whether `advance` raises the error of a failed attempt. A test may change it."""
        return self._harness.raise_errors

    @raise_errors.setter
    def raise_errors(self, raises: bool) -> None:
        self._harness.raise_errors = raises

    def advance(self, duration: Duration = 0) -> None:
        """Run all that falls due, in order, up to and including the end."""
        self._run(self._harness.advance(duration))

    def outage(self, duration: Duration) -> None:
        """Let time pass with nothing running. The next `advance` recovers."""
        self._run(self._harness.outage(duration))

    def enqueued(self, task: object) -> list[dict[str, Any]]:
        """The arguments of each run of a task that has been enqueued so far, oldest first."""
        return self._harness.enqueued(task)

    def sleep(self, duration: Duration) -> Coroutine[Any, Any, None]:
        """For async handlers to await: take this much virtual time."""
        if (attempt := current_attempt.get()) is None:
            raise RuntimeError("clock.sleep is for handlers. In a test, call clock.advance(...).")
        if not attempt.task.is_async:
            raise RuntimeError("clock.sleep is for async handlers. Use ctx.blocking.sleep here.")
        return self._harness.sleep(duration)

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        turning = threading.Thread(target=self._turn, name="dispatcher-harness", daemon=True)
        entered, leaving = asyncio.Event(), asyncio.Event()
        life: list[asyncio.Task[None]] = []

        # In one task, since a lifespan may have to end in the task that began it.
        async def live() -> None:
            try:
                async with self._harness:
                    entered.set()
                    await leaving.wait()
            finally:
                entered.set()

        async def enter() -> None:
            life.append(asyncio.create_task(live()))
            await entered.wait()
            if life[0].done():
                await life[0]

        async def leave() -> None:
            leaving.set()
            await life[0]

        with contextlib.ExitStack() as exits:
            turning.start()
            exits.callback(turning.join)
            exits.callback(self._loop.call_soon_threadsafe, self._loop.stop)
            hooks = self._runtime.hooks
            exits.callback(setattr, hooks, "test_thread", hooks.test_thread)
            hooks.test_thread = _AsExecutor(self.threads, self._loop)
            self._run(enter())
            exits.callback(lambda: self._run(leave()))
            exits.callback(stands_still.set, stands_still.get())
            stands_still.set(self._runtime.store)
            yield

    def _turn(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()

    def _run(self, call: Coroutine[Any, Any, None]) -> None:
        if self._loop.is_closed() or current_attempt.get() is not None:
            call.close()
            raise RuntimeError("Only the test can move the clock, inside its `with` block.")

        # Raised in a task, KeyboardInterrupt and SystemExit would end the loop.
        async def error_of_call() -> BaseException | None:
            try:
                await call
            except BaseException as error:
                return error
            return None

        future = asyncio.run_coroutine_threadsafe(error_of_call(), self._loop)
        future.add_done_callback(lambda _: self.threads.close())
        try:
            while not future.done():
                self.threads.work()
        finally:
            future.cancel()
        if error := future.result():
            raise error


class _AsExecutor(Executor):
    def __init__(self, threads: Threads, loop: asyncio.AbstractEventLoop) -> None:
        self._threads = threads
        self._loop = loop

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        running = self._threads.run(lambda: function(*args, **kwargs))
        return asyncio.run_coroutine_threadsafe(running, self._loop)
