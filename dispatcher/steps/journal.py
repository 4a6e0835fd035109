"""One attempt's way through its run's record: where it has got to, and how it is to end.

All of it runs on the attempt's own event loop, except what says that it is safe on any thread.
"""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, NoReturn, TypeVar

import orjson

from dispatcher.board.rules.artifacts import misfit
from dispatcher.context.attempt import Attempt
from dispatcher.duty import Outage
from dispatcher.errors import Fail, LeaseLost, RedisUnavailable
from dispatcher.logs import current_attempt
from dispatcher.money.meter import Meter
from dispatcher.steps.committer import Commit, Committer, Outcome
from dispatcher.steps.errors import Suspended
from dispatcher.steps.outputs import Outputs, take_earlier
from dispatcher.steps.record import MAX_BYTES, MAX_STEPS, Entry, Identity, Record
from dispatcher.store.endings import Ending
from dispatcher.store.runs import NewRun, RunGroup
from dispatcher.worker import outcomes

Value = TypeVar("Value")

# Time for a branch whose step has ended to reach its next, through the tasks that lie between.
_TURNS_BETWEEN_STEPS = 5


class RunningStep:
    __slots__ = ("identity", "is_over", "is_refused", "journal", "outputs", "task")

    def __init__(self, journal: "Journal", identity: Identity) -> None:
        self.journal, self.identity = journal, identity
        self.outputs: Outputs | None = None
        self.task: asyncio.Task[Any] | None = None
        self.is_over = self.is_refused = False


current_step: contextvars.ContextVar[RunningStep | None] = contextvars.ContextVar(
    "dispatcher_step", default=None
)


class Journal:
    def __init__(self, attempt: Attempt, committer: Committer) -> None:
        self.attempt, self.committer, self.record = attempt, committer, Record()
        self.is_suspended = False
        self.wait: Identity | None = None
        """The one that the handler is in."""
        self.last_answers: dict[str, str] = {}
        """By the name of a `wait_for`: the id of the last artifact that it was given."""
        self.retries: list[Callable[[], Ending]] = []
        """For each step that is to be tried again, what makes the attempt's ending."""
        self.is_durable = attempt.header.inputs is not None
        self._calls: dict[tuple[str, str], tuple[int, object]] = {}
        self._running: set[RunningStep | Commit] = set()
        self._for_threads: set[asyncio.Task[Any] | None] = set()
        self._idle = asyncio.Event()
        self._outside, self._lock = Outputs(), threading.Lock()
        self._begun = 0
        self._inputs = attempt.header.inputs
        self._has_output = self._is_fenced = self._is_closed = False
        self._refusal: Fail | None = None
        self._final: list[tuple[BaseException, Identity]] = []
        self._spoiled: list[tuple[BaseException, Identity]] = []
        for kind, name, item, size in take_earlier(attempt):
            self._add_outside(self._count(kind, name, None), item, size)
        if meter := attempt.effects.get(Meter):
            for name in meter.before_steps:
                self.is_repeat("usage", name)
        attempt.journal = self

    async def load(self) -> None:
        """An outage is no failure of the run's, so it is waited out."""
        outage = Outage("steps")
        while True:
            try:
                self.record = await Record.load(self.committer.store, self.attempt.id)
                return outage.over()
            except RedisUnavailable as error:
                await outage.wait(error)

    # Where the handler has got to

    def identify(self, kind: str, name: str, caller: object) -> Identity:
        """`caller` is its asyncio task or its thread."""
        self.check_alive()
        if step := self.step_of_caller():
            step.is_refused = True
            self.refuse(
                f"{Identity(kind, name)} was called inside {step.identity}. A step is stored "
                "whole, so call this from the handler, before or after that step."
            )
        return self._count(kind, name, caller)

    def next_order(self, identity: Identity) -> int:
        """Where an entry that is about to be begun stands among the run's."""
        if entry := self.record.entries.get(identity.field):
            return entry.order
        order = self._begun = max(self._begun, len(self.record.entries))
        if order >= MAX_STEPS:
            self.refuse(
                f"{identity} is one too many: a run may have {MAX_STEPS:,} steps and waits. Do "
                "more in each step, or go on in a new run with ctx.enqueue."
            )
        self._begun += 1
        return order

    def step_of_caller(self) -> RunningStep | None:
        """Safe on any thread."""
        step = current_step.get()
        return step if step is not None and step.journal is self else None

    def check_alive(self) -> None:
        if self.is_suspended:
            raise Suspended
        if self._refusal is not None:
            raise self._refusal
        if self._is_closed:
            raise self.attempt.too_late()
        self.check_held()

    def check_held(self) -> None:
        if self._is_fenced or self.attempt.stop:
            raise LeaseLost(f"Run {self.attempt.id} was told to stop, so no more is stored.")

    def refuse(self, text: str) -> NoReturn:
        """Fails the run, even if the handler catches this."""
        self._refusal = self._refusal or Fail(text)
        raise self._refusal from None

    def refuse_size(self, identity: Identity) -> NoReturn:
        self.refuse(
            f"{identity} would take the run's record past {MAX_BYTES >> 20} MiB. Keep large data "
            "elsewhere and return a reference to it, or go on in a new run with ctx.enqueue."
        )

    def refuse_misfit(self, identity: Identity, error: Exception) -> NoReturn:
        self.refuse(
            f"{identity}: its stored value no longer fits its type ({misfit(error)}). Let the type "
            "take what earlier versions stored, or give a step a new name so that it runs again. "
            "Then retry the run."
        )

    def note_final(self, error: Exception, identity: Identity) -> Exception:
        """For an error that every replay is going to raise again."""
        self._final.append((error, identity))
        return error

    def note_spoiled(self, error: Exception, steps: Iterable[Identity]) -> None:
        """For an error that these steps' values have caused. If it fails the attempt, they are
        forgotten in the same commit, and so run again. Safe on any thread."""
        self._spoiled += [(error, identity) for identity in steps]

    def _count(self, kind: str, name: str, caller: object) -> Identity:
        earlier, first_caller = self._calls.get((kind, name), (0, None))
        identity = Identity(kind, name, earlier)
        if first_caller is not None and first_caller is not caller:
            mend = {
                "step": "Put the item in the name, as in f'fetch-{item}'.",
                "enqueue": "Do it inside a step, or from one place.",
                "publish": "Do it inside a step, or from one place.",
            }.get(kind, "Wait in one place; for many children at once, use ctx.map.")
            self.refuse(
                f"{identity} was used from two asyncio tasks or threads, so a replay could not "
                f"tell which is which. {mend}"
            )
        self._calls[kind, name] = earlier + 1, caller
        return identity

    # Effects. These are safe on any thread.

    def add(self, kind: str, name: str, item: Any, size: int) -> str:
        if step := self.step_of_caller():
            if step.is_over:
                raise RuntimeError(f"{step.identity} has ended, so nothing more commits with it.")
            self._has_output = True
            with self._lock:
                step.outputs = step.outputs or Outputs()
                step.outputs.add(self.attempt, item, size)
            return item.id if isinstance(item, NewRun) else ""
        if self.is_suspended or self._is_closed:
            self.check_alive()
        if current_attempt.get() is None and any(
            isinstance(each, RunningStep) for each in tuple(self._running)
        ):
            self.refuse(
                f"ctx.{kind} was called from a thread of which it cannot be told whether it is "
                "part of a step. Start it with asyncio.to_thread, or in contextvars.copy_context()."
            )
        with self._lock:
            # Before anything is stored, the handler has yet to say whose turn it is.
            identity = self._count(kind, name, caller() if self._calls_a_step() else None)
            return self._add_outside(identity, item, size)

    def is_repeat(self, kind: str, name: str) -> bool:
        if self.step_of_caller():
            return False
        with self._lock:
            identity = self._count(kind, name, None)
            if not (is_repeat := identity.field in self.record.effects):
                self._outside.mark(identity, "")
        return is_repeat

    def _calls_a_step(self) -> bool:
        return any(first is not None for _, first in self._calls.values())

    def _add_outside(self, identity: Identity, item: Any, size: int) -> str:
        self._has_output = True
        if (id := self.record.effects.get(identity.field)) is None:
            id = item.id if isinstance(item, NewRun) else ""
            self._outside.add(self.attempt, item, size)
            self._outside.mark(identity, id)
        return id

    # Steps and commits

    def start(self, step: RunningStep) -> None:
        self._running.add(step)

    def finish(self, work: RunningStep | Commit) -> None:
        self._running.discard(work)
        if not self._running:
            self._idle.set()

    async def for_thread(self, call: Awaitable[Value]) -> Value:
        """Nothing stops a thread, but what it waits for here can be stopped."""
        task, attempt = asyncio.current_task(), self.attempt
        attempt.stoppable = attempt.stoppable or self
        self._for_threads.add(task)
        try:
            return await call
        finally:
            self._for_threads.discard(task)

    def cancel(self) -> None:
        """A commit that is under way is not waited for: it is too late for it, or in time."""
        steps = {work for work in self._running if isinstance(work, RunningStep)}
        for task in filter(None, {*self._for_threads, *(step.task for step in steps)}):
            task.get_loop().call_soon_threadsafe(task.cancel)
        for commit in self._running - steps:
            self.finish(commit)

    async def store(
        self, identity: Identity, entry: Entry, value: bytes | None, outputs: Outputs | None = None
    ) -> None:
        if value is not None and len(value) > self.record.room:
            self.refuse_size(identity)
        commit = self._new_commit(outputs)
        self._write(commit, identity.field, entry.dump(), value)
        self._accept(await self._submit(commit))
        self.record.entries[identity.field] = entry

    async def begin_wait(
        self, wait: dict[str, Any], children: list[RunGroup] | None = None
    ) -> Outcome:
        commit = self._new_commit(None)
        commit.wait, commit.children = wait, children
        for group in children or ():
            commit.size += sum(map(len, group.arguments))
            commit.effects.work += len(group.ids)
        return self._accept(await self._submit(commit))

    def _new_commit(self, outputs: Outputs | None) -> Commit:
        self.attempt.gather(effects := Ending("retry"))  # what even a failure would commit
        self._inputs = self._inputs or orjson.dumps(self.attempt.inputs).decode()
        commit = Commit(self.attempt, self._inputs, effects, self.finish)
        if self._outside.has_marks:
            with self._lock:
                outside, self._outside = self._outside, Outputs()
            for field, ids in outside.marks().items():
                self._write(commit, field, "[]", ids)
            commit.add(outside)
        if outputs is not None:
            commit.add(outputs)
        return commit

    def _write(self, commit: Commit, field: str, entry: str, value: bytes | None) -> None:
        commit.entries.append((field, entry, value))
        if value is not None:
            commit.size += len(value)
            self.record.count(value)

    def _submit(self, commit: Commit) -> "asyncio.Future[Outcome]":
        """It counts as running until Redis has answered, even if its caller is cancelled."""
        self._running.add(commit)
        return self.committer.submit(commit)

    def _accept(self, outcome: Outcome) -> Outcome:
        if "fenced" in outcome:
            self._is_fenced = True
            self.check_held()
        self.is_durable = True
        return outcome

    # How the attempt ends

    @property
    def why_suspended(self) -> str:
        return "retry" if self.retries else self.wait.kind if self.wait else "held back"

    async def suspend(self) -> NoReturn:
        """Leave the worker, once no step is running."""
        while not (self.is_suspended or self._is_closed):
            await self._until_idle()
            for _ in range(_TURNS_BETWEEN_STEPS):
                await asyncio.sleep(0)
            if not (self._running or self._is_closed):
                self.check_alive()
                self.is_suspended = True
        raise Suspended

    async def end(self, value: object, error: BaseException | None) -> Ending:
        attempt, self._is_closed = self.attempt, True
        # Steps that the handler has left running are still stored, and no retry starts beside them.
        while self._running:
            if attempt.stop:
                self.cancel()
            try:
                await self._until_idle()
            except asyncio.CancelledError:
                if not attempt.stop:
                    raise
        attempt.output_bytes = max(self._outside.size, self._has_output)
        ending = self._decide(value, error := self._refusal or error)
        if ending.outcome == "succeeded":
            self._outside.write(ending)
        else:
            retrying = [k for k, entry in self.record.entries.items() if entry.status == "retrying"]
            fatal = _steps_behind(error, self._final, implicitly=True)
            ending.note("failed_steps", [*retrying, *(each.field for each in fatal)])
            if spoiled := [x.field for x in _steps_behind(error, self._spoiled, implicitly=True)]:
                ending.note("spoiled_steps", spoiled)
        return ending

    def _decide(self, value: object, error: BaseException | None) -> Ending:
        attempt = self.attempt
        if error is not None or attempt.stop:
            is_final = any(_steps_behind(error, self._final, implicitly=False))
            return outcomes.of_error(attempt, error, is_final=is_final and not attempt.stop)
        if not self.is_suspended:
            return outcomes.of_return(attempt, value)
        if self.retries:
            ending = max((make() for make in self.retries), key=lambda each: each.delay or 0)
            ending.note("in_step", True)
        else:
            ending = Ending("suspended")
            ending.note("waits", self.wait is not None)
        return ending

    async def _until_idle(self) -> None:
        while self._running:
            self._idle.clear()
            await self._idle.wait()


def _steps_behind(
    error: BaseException | None, noted: list[tuple[BaseException, Identity]], *, implicitly: bool
) -> Iterator[Identity]:
    """Those whose noted errors it is, or was raised from, or `implicitly` while handling."""
    pending, seen = [error] if error and noted else [], set()
    while pending:
        if id(each := pending.pop()) in seen:
            continue
        seen.add(id(each))
        if found := [identity for theirs, identity in noted if theirs is each]:
            yield from found
        elif isinstance(each, BaseExceptionGroup):
            pending += each.exceptions
        elif cause := each.__cause__ or (each.__context__ if implicitly else None):
            pending.append(cause)


def caller() -> object:
    """The running asyncio task, or else the thread."""
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()
