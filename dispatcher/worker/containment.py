"""Keeps what a handler does to its event loop and its process from reaching the worker."""

import asyncio
import contextlib
import contextvars
import decimal
import os
import signal
import socket
import threading
from collections.abc import Callable, Coroutine, Generator, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import IO, Any

from dispatcher.context.attempt import ThreadJob
from dispatcher.logs import current_attempt

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


class Exit(Exception):
    """What a handler's own task ends with in place of `SystemExit` or `KeyboardInterrupt`, either
    of which would stop the event loop."""


class Contexts:
    """Makes each attempt's context: a copy of the one in which the worker started."""

    def __init__(self) -> None:
        self._base, self._decimals = contextvars.Context(), []
        for variable, value in contextvars.copy_context().items():
            # The standard library's one context variable whose value is changed in place.
            if not isinstance(value, decimal.Context):
                self._base.run(variable.set, value)
            elif _decimal_settings(value) != _decimal_settings(decimal.DefaultContext):
                self._decimals.append((variable, value))
        self.new: Callable[[], contextvars.Context] = (
            self._new if self._decimals else self._base.copy
        )

    def _new(self) -> contextvars.Context:
        context = self._base.copy()
        for variable, value in self._decimals:
            context.run(variable.set, value.copy())
        return context


def _decimal_settings(context: decimal.Context) -> str:
    settings = context.copy()
    settings.clear_flags()
    return repr(settings)


class Forks:
    """A forked child inherits the worker's signal handlers, and the descriptor through which they
    wake its loop. A SIGTERM for the child would then drain the worker, and spare the child."""

    is_child = False
    to_close: set[socket.socket | IO[bytes]] = set()  # noqa: RUF012
    """Their closing tells another process that this one has ended. They are objects, since the
    number of one that has closed may by now be a handler's."""

    _workers = 0
    _masks = threading.local()

    @classmethod
    @contextlib.contextmanager
    def guarded(cls) -> Iterator[None]:
        cls._workers += 1
        cls.is_child = False
        try:
            yield
        finally:
            cls._workers -= 1

    @classmethod
    def before(cls) -> None:
        # A signal for the child must wait until that has let go of our handlers.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS) if cls._workers else None
        cls._masks.before = blocked

    @classmethod
    def in_parent(cls) -> None:
        if (mask := getattr(cls._masks, "before", None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    @classmethod
    def in_child(cls) -> None:
        if cls._workers:
            cls._workers, cls.is_child = 0, True
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            # Replaced and not closed, since the objects that own them may yet close them too.
            nothing = os.open(os.devnull, os.O_RDWR)
            while cls.to_close:
                if (descriptor := cls.to_close.pop().fileno()) >= 0:
                    os.dup2(nothing, descriptor, inheritable=False)
            os.close(nothing)
        cls.in_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=Forks.before, after_in_parent=Forks.in_parent, after_in_child=Forks.in_child
    )


@contextlib.contextmanager
def contained() -> Iterator[None]:
    """Guards the running loop and its process. Only what handlers do is treated differently."""
    loop = asyncio.get_running_loop()
    guard = _guards.get(loop) or _guards.setdefault(loop, _LoopGuard(loop))
    guard.users += 1
    try:
        with Forks.guarded():
            yield
    finally:
        guard.users -= 1
        if not guard.users:
            _guards.pop(loop).remove()


class _LoopGuard:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.users = 0
        self._loop = loop
        self._factory: Any = loop.get_task_factory()
        self._run_in_executor = loop.run_in_executor
        loop.set_task_factory(self._create_task)
        # No hook of asyncio's sees the threads of every executor.
        vars(loop)["run_in_executor"] = self._run_in_thread

    def remove(self) -> None:
        vars(self._loop).pop("run_in_executor", None)
        if self._loop.get_task_factory() == self._create_task:
            self._loop.set_task_factory(self._factory)

    def _create_task(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        if current_attempt.get() is not None and asyncio.iscoroutine(coroutine):
            coroutine = _WithoutExits(coroutine)
        if self._factory is not None:
            return self._factory(loop, coroutine, **options)
        return asyncio.Task(coroutine, loop=loop, **options)

    def _run_in_thread(
        self, executor: Executor | None, func: Callable[..., Any], *args: Any
    ) -> "asyncio.Future[Any]":
        attempt = current_attempt.get()
        if attempt is None or not isinstance(executor, ThreadPoolExecutor | None):
            return self._run_in_executor(executor, func, *args)

        hooks = attempt.runtime.hooks
        # A plain handler holds the test's thread itself, and may be waiting for this call.
        if hooks.test_thread and (attempt.task.is_async or attempt.thread is None):
            executor = hooks.test_thread
        if attempt.jobs is None:
            attempt.jobs = set()
        job, jobs = ThreadJob(), attempt.jobs

        def call() -> Any:
            job.thread = threading.get_ident()
            jobs.add(job)
            try:
                # Its attempt may have looked for it, and ended, while it was starting.
                return None if job.is_given_up else hooks.call_in_this_thread(func, *args)
            finally:
                jobs.remove(job)

        job.awaited = self._run_in_executor(executor, call)
        return job.awaited


_guards: dict[asyncio.AbstractEventLoop, _LoopGuard] = {}


class _WithoutExits(Coroutine[Any, Any, Any]):
    """A coroutine as it is, but for the two errors that asyncio lets out of its loop."""

    def __init__(self, coroutine: Any) -> None:
        self._coroutine = coroutine

    def send(self, value: Any) -> Any:
        return self._step(self._coroutine.send, value)

    def throw(self, *error: Any) -> Any:
        return self._step(self._coroutine.throw, *error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._coroutine.__await__()  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)

    @staticmethod
    def _step(resume: Callable[..., Any], *given: Any) -> Any:
        try:
            return resume(*given)
        except (SystemExit, KeyboardInterrupt) as error:
            raise Exit(f"a task of the handler raised {error!r}") from error
