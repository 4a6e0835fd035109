"""The attempts that a worker is executing: starts them, times them and stops them."""

import asyncio
import logging
import os
from collections.abc import Callable, Collection

from dispatcher.clock import Alarm, Clock
from dispatcher.context.attempt import Attempt, Stop
from dispatcher.logs import current_attempt, log_event
from dispatcher.worker import outcomes
from dispatcher.worker.containment import Contexts, Forks
from dispatcher.worker.execute import execute
from dispatcher.worker.processes.pool import ProcessPool
from dispatcher.worker.threads import Threads

# Even with no drain time, a handler that heeds its cancellation needs a moment to unwind.
LEAST_SECONDS_TO_STOP = 1.0
_TIMER_RESOLUTION = 0.0006
_THREAD_POLL_SECONDS = 0.02


class Attempts:
    """An attempt stays here, with its dispatch key, and takes up room until its handler returns."""

    def __init__(
        self, clock: Clock, drain_ms: int, on_end: Callable[[], None], on_stuck: Callable[[], None]
    ) -> None:
        self.running: set[Attempt] = set()
        self.ended: list[Attempt] = []
        """Not yet sent to Redis."""
        self.stuck: set[Attempt] = set()
        self.started_here = 0
        """How many have been started in this process itself."""
        self.seconds_to_stop = max(drain_ms / 1000, LEAST_SECONDS_TO_STOP)
        self.processes: ProcessPool | None = None
        """Without it, a task that asks for a process runs like any other."""
        self.contexts = Contexts()
        self._clock = clock
        self._on_end = on_end
        self._on_stuck = on_stuck
        self._loop = asyncio.get_running_loop()
        self.threads = Threads(self._loop)
        # One alarm for all deadlines costs far less than a timer for each attempt.
        self._alarm = Alarm(clock, self._check_deadlines)

    def start(self, attempts: Collection[Attempt]) -> None:
        loop, new_context, processes = self._loop, self.contexts.new, self.processes
        self.running.update(attempts)
        self.started_here += len(attempts)
        for attempt in attempts:
            if processes is not None and attempt.task.in_process:
                self.started_here -= 1
                processes.start(attempt, self._end)
            else:
                attempt.runner = asyncio.Task(
                    self._run(attempt), loop=loop, name=attempt.id, context=new_context()
                )
        if attempts:
            self._alarm.set(min([attempt.deadline for attempt in attempts]))

    def stop(self, attempt: Attempt, why: Stop) -> None:
        if attempt.stop is not None:
            return
        attempt.stop, attempt.deadline = why, self._clock.seconds() + self.seconds_to_stop
        self._alarm.set(attempt.deadline)
        if attempt.stoppable is not None:
            attempt.stoppable.cancel()

    def stop_all(self, why: Stop) -> None:
        for attempt in self.running:
            self.stop(attempt, why)

    def cancel(self, ids: Collection[str]) -> None:
        for attempt in self.running:
            if attempt.id in ids:
                self.stop(attempt, "cancel")

    def has_overdue(self) -> bool:
        """Whether an attempt is past its timeout and its time to stop. Safe on any thread."""
        now = self._clock.seconds()
        return any(
            now > attempt.deadline + (0 if attempt.stop else self.seconds_to_stop)
            for attempt in tuple(self.running)
        )

    def close(self) -> None:
        self._alarm.cancel()
        self.threads.close()

    async def _run(self, attempt: Attempt) -> None:
        if attempt.stop is None:
            attempt.started, attempt.stoppable = True, attempt.runner
            current_attempt.set(attempt)
            try:
                ending = await execute(attempt, self.threads)
            except GeneratorExit as error:  # From a future, it is raised this far out.
                ending = outcomes.of_error(attempt, error)
            if Forks.is_child:  # The handler has forked, and both copies of it have returned.
                os._exit(0)
            attempt.stoppable = None
            while attempt.jobs and attempt.must_wait_for_threads(ending):  # noqa: ASYNC110
                await asyncio.sleep(_THREAD_POLL_SECONDS)
            attempt.end(ending)
        # Its task's context points back at it, and would keep both until a collection.
        attempt.runner = None
        self._end(attempt)

    def _end(self, attempt: Attempt) -> None:
        if attempt not in self.running:  # The worker has already ended it, in leaving.
            return
        self.running.remove(attempt)
        self.ended.append(attempt)
        if len(self.ended) == 1:
            self._on_end()

    def _check_deadlines(self) -> None:
        now = self._clock.seconds() + _TIMER_RESOLUTION
        for attempt in self.running - self.stuck:
            if attempt.deadline > now:
                self._alarm.set(attempt.deadline)
            elif attempt.stop is None:
                self.stop(attempt, "timeout")
            else:
                self.stuck.add(attempt)
                log_event(logging.ERROR, "handler_stuck", task=attempt.task.name, run_id=attempt.id)
                self._on_stuck()
