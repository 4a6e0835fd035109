"""A worker's children. One that ends, for whatever reason, is replaced."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from dispatcher.context.attempt import Attempt
from dispatcher.duty import stop_all
from dispatcher.errors import DispatcherError
from dispatcher.logs import log_event
from dispatcher.runtime import Runtime
from dispatcher.store.endings import Ending, WriteKind
from dispatcher.worker import outcomes
from dispatcher.worker.options import WorkerOptions
from dispatcher.worker.processes import child
from dispatcher.worker.processes.launch import ChildProcess
from dispatcher.worker.processes.messages import Connection, Done, Progress, Ready, Work

_POLL_SECONDS = 0.005
_SECONDS_TO_EXIT = 1.0
_LONGEST_PAUSE = 30.0

OnEnd = Callable[[Attempt], None]


class CannotStart(DispatcherError):
    pass


class ProcessPool:
    def __init__(
        self,
        runtime: Runtime,
        options: WorkerOptions,
        on_room: Callable[[], None],
        retire: Callable[[str], None],
    ) -> None:
        assert options.load_app is not None
        self.idle: list[_Child] = []
        self.seconds_to_exit = runtime.settings.drain / 1000
        """How long an idle child gets to leave its lifespan."""
        self._main = functools.partial(
            child.main, options.load_app, child.digests_of(runtime), options.wear
        )
        self._size = options.children
        self._on_room = on_room
        self._retire = retire

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Raises `CannotStart` unless all the first children can."""
        loop = asyncio.get_running_loop()
        starts: list[asyncio.Future[None]] = [loop.create_future() for _ in range(self._size)]
        keepers = [asyncio.create_task(self._keep_one(started)) for started in starts]
        try:
            for outcome in await asyncio.gather(*starts, return_exceptions=True):
                if outcome is not None:
                    raise outcome
            yield
        finally:
            await stop_all(keepers)

    def start(self, attempt: Attempt, on_end: OnEnd) -> None:
        if self.idle:
            self.idle.pop().run(attempt, on_end)
        else:  # The child that it was claimed for has died since, so it goes back unstarted.
            on_end(attempt)

    async def _keep_one(self, started: "asyncio.Future[None]") -> None:
        pause = 0.0
        while True:
            try:
                await _Child(self.idle).live(
                    self._main, functools.partial(self._ready, started), self._patience
                )
                pause = 0
            except (CannotStart, OSError) as error:
                if not started.done():
                    return started.set_exception(error)
                if child.CHANGED in str(error):
                    return self._retire(child.CHANGED)
                pause = min(2 * pause or 0.5, _LONGEST_PAUSE)
                log_event(logging.ERROR, "process_failed_to_start", error=str(error))
                await asyncio.sleep(pause)

    def _patience(self) -> float:
        return max(self.seconds_to_exit, _SECONDS_TO_EXIT)

    def _ready(self, started: "asyncio.Future[None]") -> None:
        if not started.done():
            started.set_result(None)
        self._on_room()


class _Child:
    def __init__(self, idle: list["_Child"]) -> None:
        self._idle = idle
        self._attempt: Attempt | None = None
        self._on_end: OnEnd
        self._done: Done | None = None
        self._writes: dict[WriteKind, Sequence[Any]] | None = None
        self._problem: str | None = None
        self._was_ready = False
        self._is_over = asyncio.Event()

    async def live(
        self, main: Callable[..., None], on_ready: Callable[[], None], patience: Callable[[], float]
    ) -> None:
        self._process, self._on_ready = ChildProcess(main), on_ready
        try:
            _, self._connection = await asyncio.get_running_loop().create_unix_connection(
                lambda: Connection(self._receive), sock=self._process.socket
            )
            try:
                await self._is_over.wait()
            finally:
                self._leave()
                self._connection.close()
                # With no attempt, it gets time to leave its lifespan.
                await self._wait_for_exit(_SECONDS_TO_EXIT if self._attempt else patience())
                if self._process.exit_code is None and self._was_ready:
                    log_event(logging.WARNING, "process_killed", reason="it did not exit in time")
        finally:
            self._process.kill()
            await self._wait_for_exit(None)
            fate = self._process.reap()
            self._end_without_child(fate)
        if not self._was_ready:
            raise CannotStart(
                f'A process for executor="process" could not start: {self._problem or f"it {fate}"}'
                ". It imports the app afresh, so that must be importable, and a script must start "
                'under `if __name__ == "__main__":`.'
            )

    def run(self, attempt: Attempt, on_end: OnEnd) -> None:
        self._attempt, self._on_end, self._writes = attempt, on_end, None
        attempt.started, attempt.stoppable = True, self
        claim = attempt.claim
        claimed = claim.worker, claim.session, claim.token, claim.now, claim.seconds, claim.snapshot
        self._connection.send(Work(attempt.id, vars(attempt.header), attempt.arguments, *claimed))

    def _receive(self, message: Ready | Progress | Done | None) -> None:
        attempt = self._attempt
        if message is None or self._is_over.is_set():
            self._leave()
        elif isinstance(message, Ready):
            self._problem = message.problem
            if message.problem is None:
                self._was_ready = True
                self._idle.append(self)
                self._on_ready()
        elif attempt is not None and isinstance(message, Progress):
            attempt.progress, self._writes = message
        elif attempt is not None and isinstance(message, Done):
            attempt.output_bytes = message.output_bytes
            if message.must_die:
                self._done = message
                return self.cancel()
            if message.is_last:
                log_event(logging.INFO, "process_retired", pid=self._process.pid)
                self._leave()
            else:
                self._idle.append(self)
            self._end(attempt, message.ending)
        return None

    def cancel(self) -> None:
        self._leave()
        self._process.kill()

    def _leave(self) -> None:
        self._is_over.set()
        if self in self._idle:
            self._idle.remove(self)

    def _end_without_child(self, fate: str) -> None:
        if (attempt := self._attempt) is not None:
            if self._done is not None:
                return self._end(attempt, self._done.ending)
            crash = None if attempt.stop else outcomes.Crash(f"its process {fate}")
            ending = outcomes.of_error(attempt, crash)
            ending.writes = self._writes
            self._end(attempt, ending)
        return None

    def _end(self, attempt: Attempt, ending: Ending) -> None:
        self._attempt, attempt.stoppable = None, None
        attempt.end(ending)
        self._on_end(attempt)

    async def _wait_for_exit(self, seconds: float | None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._process.exit_code is None:  # noqa: ASYNC110
                    await asyncio.sleep(_POLL_SECONDS)
