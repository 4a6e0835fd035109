"""The probes of `worker --processes N`: at each request, the parent asks its children.

The pool is healthy if every working child is, and ready if one of them is ready too. So replacing
a child, which `--max-runs` does all day, fails neither.
"""

import contextlib
import multiprocessing
import os
import threading
import time
from multiprocessing.connection import Connection

import psutil

from dispatcher.store.core import Store
from dispatcher.telemetry.probes import SECONDS_TO_ANSWER, Probe, Probes, probes_of
from dispatcher.worker.worker import Worker

# Longer than a child takes to find that something is wrong, so that it can say what.
_SECONDS_FOR_A_CHILD = SECONDS_TO_ANSWER + 0.5


class PoolProbes:
    def __init__(self) -> None:
        # Apart, so that a question of health never waits behind one for a silent Redis.
        self._health, self._readiness = _Poll(), _Poll()
        self.probes = Probes(self._why_unhealthy, self._why_unready)

    def connect(self) -> tuple[Connection, Connection]:
        """The ends of the pipes for one more child, which passes them to `answer_probes`."""
        return self._health.connect(), self._readiness.connect()

    def _why_unhealthy(self) -> str | None:
        return next(filter(None, self._health.ask()), None)

    def _why_unready(self) -> str | None:
        if trouble := self._why_unhealthy():
            return trouble
        answers = self._readiness.ask() or ["no worker process has started"]
        return None if None in answers else answers[0]


class _Poll:
    """One question, put to every child."""

    def __init__(self) -> None:
        self._children: list[_Child] = []
        self._lock = threading.Lock()

    def connect(self) -> Connection:
        ours, theirs = multiprocessing.Pipe()
        with self._lock:
            self._catch_up()
            self._children.append(_Child(ours))
        return theirs

    def ask(self) -> list[str | None]:
        """The answers of the children that have started and not gone."""
        with self._lock:
            self._catch_up()
            started = [child for child in self._children if child.pid is not None]
            for child in started:
                child.ask()
            deadline = time.monotonic() + _SECONDS_FOR_A_CHILD
            for child in started:
                child.listen(deadline)
            return [child.answer for child in started if not child.has_gone]

    def _catch_up(self) -> None:
        for child in self._children:
            child.listen(deadline=0)
        self._children = [child for child in self._children if not child.has_gone]


class _Child:
    def __init__(self, pipe: Connection) -> None:
        self.pid: int | None = None
        """None until it has imported the app, when it sends a first answer unasked."""
        self.answer: str | None = None
        self.has_gone = False
        self._pipe = pipe
        self._owes_answer = True

    def ask(self) -> None:
        # One question at a time: more would fill the pipe of a frozen child, and block.
        if not self._owes_answer:
            self._owes_answer, self.answer = True, f"process {self.pid} does not answer"
            with contextlib.suppress(OSError):
                self._pipe.send(None)

    def listen(self, deadline: float) -> None:
        try:
            if self._pipe.poll(max(0, deadline - time.monotonic())):
                self.pid, trouble = self._pipe.recv()
                self._owes_answer, self.answer = False, trouble and f"process {self.pid}: {trouble}"
            elif self.pid is not None:
                # Something that a handler forked may hold the pipe open.
                self.has_gone = not psutil.pid_exists(self.pid)
        except (EOFError, OSError):
            self.has_gone = True


def answer_probes(pipes: tuple[Connection, Connection], store: Store, worker: Worker) -> None:
    """Answers from threads, for as long as this process lives. Call it on the worker's loop."""
    own = probes_of(store, worker)

    def health() -> str | None:
        # One that is leaving has a successor, or the whole pool is ending.
        return own.health() if worker.exchange.accepting else None

    for pipe, probe in zip(pipes, (health, own.readiness), strict=True):
        threading.Thread(
            target=_answer, args=(pipe, probe), name="dispatcher-probes", daemon=True
        ).start()


def _answer(pipe: Connection, probe: Probe) -> None:
    with contextlib.suppress(EOFError, OSError):
        pipe.send((os.getpid(), None))
        while True:
            pipe.recv()
            pipe.send((os.getpid(), probe()))
