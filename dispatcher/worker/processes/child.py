"""A child's life: import the app, enter its lifespan, and execute one attempt after another.

The event loop has a thread of its own, so that a plain handler gets the main one.
"""

import asyncio
import contextlib
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable

from dispatcher.clock import Clock
from dispatcher.context.attempt import Attempt, Claim
from dispatcher.lifespan import ending_normally
from dispatcher.logs import current_attempt, hear_app
from dispatcher.loops import new_loop, run_whatever_handlers_do
from dispatcher.model.header import Header
from dispatcher.runtime import Runtime
from dispatcher.store.endings import Ending
from dispatcher.worker import outcomes
from dispatcher.worker.containment import Contexts, Forks, contained
from dispatcher.worker.execute import execute
from dispatcher.worker.options import Wear
from dispatcher.worker.processes.messages import Connection, Done, Progress, Ready, Work
from dispatcher.worker.threads import Threads

CHANGED = "the app on disk is no longer the one that the worker runs"
_PROGRESS_SECONDS = 0.25


def digests_of(runtime: Runtime) -> dict[str, str]:
    return {name: task.signature.digest for name, task in runtime.tasks.items() if task.in_process}


def main(
    load: Callable[[], Runtime], digests: dict[str, str], wear: Wear, to_worker: socket.socket
) -> None:
    # A supervisor may signal every process at once, and the worker is the one to drain.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    Forks.to_close.add(to_worker)
    loop = new_loop()
    threads = Threads(loop, lent=1)
    try:
        runtime = load()
        if any(digests_of(runtime).get(name) != digest for name, digest in digests.items()):
            raise ValueError(CHANGED)
        child = _Child(runtime, wear, threads)
    except BaseException as error:
        child, problem = None, _explain(error)

    async def serve() -> None:
        messages: asyncio.Queue[Work | None] = asyncio.Queue()
        _, connection = await loop.create_unix_connection(
            lambda: Connection(messages.put_nowait), sock=to_worker
        )
        try:
            await child.serve(connection, messages) if child else connection.send(Ready(problem))
        except BaseException as error:
            connection.send(Ready(_explain(error)))
        finally:
            threads.close()

    turning = threading.Thread(
        target=run_whatever_handlers_do, args=(loop, serve()), name="dispatcher-loop", daemon=True
    )
    turning.start()
    threads.work()
    sys.stdout.flush()


class _Child:
    def __init__(self, runtime: Runtime, wear: Wear, threads: Threads) -> None:
        self._runtime = runtime
        self._wear = wear
        self._threads = threads
        self._clock = Clock()
        self._attempt: Attempt | None = None
        self._count = 0

    async def serve(self, connection: Connection, messages: asyncio.Queue[Work | None]) -> None:
        async with ending_normally(self._runtime.lifespan()) as resources:
            with contained(), hear_app():
                contexts, loop = Contexts(), asyncio.get_running_loop()
                reporting = asyncio.create_task(self._report_progress(connection))
                connection.send(Ready())
                while work := await messages.get():
                    running = self._run(work, resources)
                    connection.send(await asyncio.Task(running, loop=loop, context=contexts.new()))
                reporting.cancel()
        with contextlib.suppress(Exception):
            await self._runtime.aclose()

    async def _run(self, work: Work, resources: object) -> Done:
        id, fields, arguments, worker, session, token, now, seconds, snapshot = work
        claim = Claim(worker, session, token, now, seconds, self._clock, snapshot, resources)
        header = Header(fields)
        task = self._runtime.find_task(header.task)
        assert task is not None
        self._attempt = attempt = Attempt(self._runtime, claim, id, task, header, arguments)
        attempt.runner = asyncio.current_task()
        current_attempt.set(attempt)
        try:
            ending = await execute(attempt, self._threads)
        except GeneratorExit as error:  # From a future, it is raised this far out.
            ending = outcomes.of_error(attempt, error)
        if Forks.is_child:  # The handler has forked, and both copies of it have returned.
            os._exit(0)
        if self._clock.seconds() > attempt.deadline:  # The worker was too busy to kill this one.
            attempt.stop = "timeout"
            ending = outcomes.of_error(attempt, None)
        attempt.end(ending)
        self._attempt, attempt.runner, self._count = None, None, self._count + 1
        must_die = attempt.stop is not None or attempt.must_wait_for_threads(ending)
        return Done(ending, attempt.output_bytes, bool(self._wear.reason(self._count)), must_die)

    async def _report_progress(self, connection: Connection) -> None:
        last = None
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            if attempt := self._attempt:
                attempt.gather(so_far := Ending("retry"))
                if last != (
                    last := (attempt.claim.token, Progress(attempt.progress, so_far.writes))
                ):
                    connection.send(last[1])


def _explain(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()
