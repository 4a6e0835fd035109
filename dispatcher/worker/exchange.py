"""Trades ended attempts for new ones: whatever has ended, for as many as there is room for.

There is no timer and no prefetch. Two channels each carry half of the runs, so that Redis works on
one batch while the handlers work on the other.
"""

import asyncio
import contextlib
import itertools
import logging
import os
import socket
from collections.abc import Callable, Sequence
from typing import Any

from dispatcher.clock import Alarm, Clock
from dispatcher.context.attempt import Attempt, Claim
from dispatcher.duty import Outage, being_cancelled
from dispatcher.errors import DispatcherError, RedisUnavailable
from dispatcher.logs import log_event
from dispatcher.runtime import Runtime
from dispatcher.store import endings, runs
from dispatcher.store.core import Blobs, Reply
from dispatcher.store.sessions import MAX_EXCHANGE, Session
from dispatcher.worker.attempts import Attempts
from dispatcher.worker.claims import read_claims
from dispatcher.worker.growth import Growth
from dispatcher.worker.options import WorkerOptions

_LEAST_CONCURRENCY_FOR_TWO_CHANNELS = 16
_MOST_BYTES_IN_A_CALL = 16 * 1024 * 1024
_MOST_WRITES_IN_A_CALL = 5000
_SECONDS_FOR_AN_ANSWER_TO_ARRIVE = 0.02
_CLASSIFICATIONS_OF_A_STREAM = 4


class Exchange:
    def __init__(
        self, runtime: Runtime, options: WorkerOptions, clock: Clock, retire: Callable[[str], None]
    ) -> None:
        concurrency = options.concurrency
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.resources: Any = None
        """What the app's lifespan has yielded."""
        self.channels = 2 if concurrency >= _LEAST_CONCURRENCY_FOR_TWO_CHANNELS else 1
        self.attempts = Attempts(
            clock, runtime.settings.drain, self._nudge, lambda: retire("a handler would not stop")
        )
        self.session: Session | None = None
        self.accepting = True
        self.quiet = asyncio.Event()
        """Set while there is nothing to send and no call is under way."""
        self.hungry = asyncio.Event()
        """Set while there is room and no known work for it."""
        self.lost: list[Attempt] = []
        """What the last session held when it was taken for dead."""
        self._retire = retire
        self._wear = options.wear
        self._under_way: list[Sequence[Attempt]] = []
        self._runtime = runtime
        self._store = runtime.store
        self._clock = clock
        self._queues = options.queues
        self._concurrency = concurrency
        self._batch = min(-(-concurrency // self.channels), MAX_EXCHANGE)
        self._reserved = self._reserved_processes = self._calls_under_way = 0
        self._may_find_work = True
        self._must_call = self._is_aside = False
        self._classified_in_a_row = 0
        self._unclassified: dict[str, Any] | None = None
        self._growth = Growth()
        self._call_numbers = itertools.count(1)
        self._sleepers: list[asyncio.Future[None]] = []
        self._joining = asyncio.Lock()
        self._next_due = Alarm(clock, self.look_for_work)

    @property
    def room(self) -> int:
        if not self.accepting or (self._is_aside and self.attempts.running):
            return 0
        room = self._concurrency - len(self.attempts.running)
        if self._wear.max_runs is not None:
            room = min(room, self._wear.max_runs - self.attempts.started_here)
        return room - self._reserved

    @property
    def idle_processes(self) -> int:
        pool = self.attempts.processes
        return max(0, len(pool.idle) - self._reserved_processes) if pool else 0

    def unsettled(self) -> list[Attempt]:
        """The attempts that Redis may still take to be running. Safe on any thread."""
        groups = self.attempts.running, self.attempts.ended, *self._under_way
        return [attempt for group in groups for attempt in tuple(group)]

    def look_for_work(self) -> None:
        self._may_find_work = True
        self.hungry.clear()
        self._nudge()

    def ask_for_news(self) -> None:
        """Call even with nothing to send and no room to fill, to hear of cancellations."""
        self._must_call = True
        self._nudge()

    def lose(self, session: Session) -> None:
        """The session was taken for dead. Nothing that it held can commit any more."""
        if session is self.session:
            log_event(logging.WARNING, "session_lost", runs=len(self.attempts.running))
            self.session, self.lost = None, self.unsettled()
            self.attempts.stop_all("lost")
            self.look_for_work()

    async def join(self) -> Session:
        async with self._joining:
            if self.session is None:
                session = Session(
                    self._store,
                    self._runtime.tasks.values(),
                    self._queues,
                    has_processes=self.attempts.processes is not None,
                )
                await session.join(self.name, self._concurrency)
                self.session = session
            return self.session

    async def run_channel(self, channel: int) -> None:
        outage = Outage("worker")
        while not being_cancelled():
            if self._has_reason_to_call():
                try:
                    await self.call(channel, outage)
                except RedisUnavailable as error:
                    self._may_find_work = True
                    await outage.wait(error)
            else:
                if not self._calls_under_way:
                    self.quiet.set()
                if self.room > 0:
                    self.hungry.set()
                self._sleepers.append(asyncio.get_running_loop().create_future())
                await self._sleepers[-1]

    async def call(self, channel: int, outage: Outage) -> bool:
        """One exchange. Returns whether it ended or claimed anything, or should be repeated."""
        self._calls_under_way += 1
        try:
            session = self.session or await self.join()
            (ended, size), wanted = self._take_ended(session), min(self.room, self._batch)
            self._must_call = False
            self._may_find_work = self._may_find_work and not wanted
            claimed = await self._trade(session, channel, ended, size, wanted, outage)
            if unclassified := self._unclassified:
                self._unclassified = None
                await self._classify(session, unclassified)
                self._classified_in_a_row = (self._classified_in_a_row + 1) * unclassified["is_all"]
            return bool(ended or claimed or (wanted and self._may_find_work))
        finally:
            self._calls_under_way -= 1

    async def claim_on_hint(self, session: Session, seconds: float, outage: Outage) -> None:
        """Leave a claim of one run with Redis, to be made at the next hint or after `seconds`.

        That starts a run one round trip sooner than hearing the hint and then asking.
        """
        self._calls_under_way += 1
        self.quiet.clear()
        try:
            await self._trade(session, self.channels, [], 0, 1, outage, after_hint=seconds)
        finally:
            self._calls_under_way -= 1
            self.hungry.clear()
            self._nudge()

    async def stop_accepting(self) -> None:
        self.accepting = False
        self.hungry.clear()
        if self.session is not None and self._calls_under_way:
            with contextlib.suppress(DispatcherError):  # the wait also ends by itself
                await self.session.end_wait_for_hint()

    def close(self) -> None:
        self._next_due.cancel()
        self.attempts.close()

    def _has_reason_to_call(self) -> bool:
        return bool(
            self.attempts.ended or self._must_call or (self._may_find_work and self.room > 0)
        )

    def _nudge(self) -> None:
        self.quiet.clear()
        sleepers, self._sleepers = self._sleepers, []
        for sleeper in sleepers:
            if not sleeper.done():
                sleeper.set_result(None)

    def _take_ended(self, session: Session) -> tuple[list[Attempt], int]:
        waiting = self.attempts.ended
        count, size = fitting_one_call(waiting[: self._batch])
        ended, self.attempts.ended = waiting[:count], waiting[count:]
        return [attempt for attempt in ended if attempt.claim.session == session.id], size

    async def _trade(
        self,
        session: Session,
        channel: int,
        ended: list[Attempt],
        size: int,
        wanted: int,
        outage: Outage,
        after_hint: float = 0,
    ) -> int:
        """Repeats the very same request until it is answered. Returns how many runs it claimed."""
        request, blobs = describe_endings(ended)
        # A claim that is left waiting sets no process aside: it passes such work on with a hint.
        request["processes"] = processes = 0 if after_hint else min(wanted, self.idle_processes)
        fills = wanted == self.room
        request.update(channel=channel, call=next(self._call_numbers), wanted=wanted, fills=fills)
        request.update(answered=session.answered, growing=self._growth.to_report(ended, size))
        request["in_stream"] = self._classified_in_a_row >= _CLASSIFICATIONS_OF_A_STREAM or None
        self._reserved += wanted
        self._reserved_processes += processes
        self._under_way.append(ended)
        try:
            while True:
                try:
                    reply = await session.exchange(request, blobs, after_hint)
                    if "forgotten" not in reply.answer:
                        break
                    await self._reconcile(session)
                except RedisUnavailable as error:
                    await outage.wait(error)
                after_hint = 0
        finally:
            self._reserved -= wanted
            self._reserved_processes -= processes
            self._under_way.remove(ended)
        outage.over()
        if reply.answer.get("dead") or session is not self.session:
            self.lose(session)
            self.lost += ended
            return 0
        if wanted and "unclassified" not in reply.answer:
            self._classified_in_a_row = 0
        self._accept(session, reply, ended)
        return len(reply.answer["ids"])

    async def _reconcile(self, session: Session) -> None:
        """One step towards agreeing with a Redis that has forgotten calls."""
        held = [attempt for attempt in self.unsettled() if attempt.claim.session == session.id]
        answer = await session.reconcile([x.id for x in held], [x.claim.token for x in held])
        for number in answer.get("gone", ()):
            if held[number - 1] in self.attempts.running:
                self.attempts.stop(held[number - 1], "lost")
        if answer.get("wait"):
            await asyncio.sleep(_SECONDS_FOR_AN_ANSWER_TO_ARRIVE)
        # What forgotten calls had claimed or were told is waiting again.
        self._may_find_work = True

    def _accept(self, session: Session, reply: Reply, ended: list[Attempt]) -> None:
        answer, clock = reply.answer, self._clock
        seconds, now, token = clock.seconds(), answer["now"], answer["token"]
        snapshot = answer.get("snapshot") or {}
        claim = Claim(self.name, session.id, token, now, seconds, clock, snapshot, self.resources)
        attempts = read_claims(self._runtime, claim, answer["ids"], reply.attached)
        if outdated := set(answer.get("outdated", ())):
            self.attempts.ended += [each for each in attempts if each.id in outdated]
            attempts = [each for each in attempts if each.id not in outdated]
            self._nudge()
        if self.accepting:
            self.attempts.start(attempts)
        else:
            self.attempts.ended += attempts

        if (ended or attempts) and (reason := self._wear.reason(self.attempts.started_here)):
            self._retire(reason)

        self._unclassified = answer.get("unclassified") or self._unclassified
        if "full" in answer:
            self._growth.hear(answer["full"])
        was_aside, self._is_aside = self._is_aside, "aside" in answer
        if was_aside and not self._is_aside:
            self.look_for_work()
        if cancels := answer["cancels"]:
            self.attempts.cancel(set(cancels))
        if refused := answer["refused"]:
            log_event(logging.WARNING, "endings_refused", run_ids=refused)
            ended = [attempt for attempt in ended if attempt.id not in refused]
        for hook in self._runtime.hooks.on_endings if ended else ():
            hook(ended)

        if (next_due := answer.get("next_due")) is not None:
            if next_due <= now:
                self.look_for_work()
            else:
                self._next_due.set(seconds + (next_due - now) / 1000)

    async def _classify(self, session: Session, asked: dict[str, Any]) -> None:
        lane, ids = asked["lane"], asked["ids"]
        task, partitions = self._runtime.find_task(asked["task"]), dict.fromkeys(ids, "?")
        assert task is not None  # Redis asks only about the tasks of the worker's rules
        async for id, arguments in runs.read_arguments(self._store, ids):
            # Users' validators can raise anything. Such a run fails once it is claimed.
            with contextlib.suppress(Exception):
                partitions[id] = task.partition_for(task.signature.load(arguments))
        await session.classify(lane, {id: task.place_for(each) for id, each in partitions.items()})


def fitting_one_call(ended: Sequence[Attempt]) -> tuple[int, int]:
    """How many of the first attempts fit one call, and their bytes. A large one goes alone."""
    size = work = 0
    for count, attempt in enumerate(ended):
        ending = attempt.ending
        more = len(ending.report) + attempt.output_bytes
        work += ending.work
        if (size + more > _MOST_BYTES_IN_A_CALL or work > _MOST_WRITES_IN_A_CALL) and count:
            return count, size
        size += more
    return len(ended), size


def describe_endings(ended: Sequence[Attempt]) -> tuple[dict[str, Any], Blobs]:
    request, blobs = endings.pack([attempt.ending for attempt in ended])
    if ended:
        request["done"] = [attempt.id for attempt in ended]
        request["tokens"] = [attempt.claim.token for attempt in ended]
    return request, blobs
