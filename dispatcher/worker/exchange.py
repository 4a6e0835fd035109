"""Trades ended attempts for new ones: whatever has ended, for as many as there are free slots.

There is no timer and no prefetch. Two channels each carry half the slots, so that Redis works on
one batch while the handlers work on the other.
"""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Callable, Mapping, Sequence

from dispatcher.clock import Alarm
from dispatcher.context.attempt import Attempt, Claim, Host
from dispatcher.duty import Outage, being_cancelled
from dispatcher.errors import DispatcherError, RedisUnavailable
from dispatcher.logs import log_event
from dispatcher.model.tasks import TaskDefinition
from dispatcher.store import runs
from dispatcher.store.core import Reply
from dispatcher.store.sessions import MAX_EXCHANGE, Session
from dispatcher.worker.floor import Floor
from dispatcher.worker.requests import describe_endings, read_claims

_FEWEST_SLOTS_FOR_TWO_CHANNELS = 16
_MOST_BYTES_IN_A_CALL = 16 * 1024 * 1024


class Exchange:
    def __init__(
        self,
        host: Host,
        tasks: Mapping[str, TaskDefinition],
        queues: Sequence[str] | None,
        concurrency: int,
        on_stuck: Callable[[], None],
    ) -> None:
        self.channels = 2 if concurrency >= _FEWEST_SLOTS_FOR_TWO_CHANNELS else 1
        self.floor = Floor(host, self._nudge, on_stuck)
        self.session: Session | None = None
        self.accepting = True
        self.quiet = asyncio.Event()
        """Set while there is nothing to send and no call is under way."""
        self.hungry = asyncio.Event()
        """Set while there is a free slot and no known work for it."""
        self._host = host
        self._tasks = tasks
        self._queues = queues
        self._concurrency = concurrency
        self._batch = min(-(-concurrency // self.channels), MAX_EXCHANGE)
        self._reserved = self._calls_under_way = 0
        self._may_find_work = True
        self._must_call = False
        self._unclassified: list[str] = []
        self._call_numbers = itertools.count(1)
        self._sleepers: list[asyncio.Future[None]] = []
        self._joining = asyncio.Lock()
        self._next_due = Alarm(host.clock, self.look_for_work)

    @property
    def free_slots(self) -> int:
        return self._concurrency - len(self.floor.running) - self._reserved if self.accepting else 0

    def look_for_work(self) -> None:
        self._may_find_work = True
        self.hungry.clear()
        self._nudge()

    def ask_for_news(self) -> None:
        """Call even with nothing to send and no slot to fill, to hear of cancellations."""
        self._must_call = True
        self._nudge()

    def lose(self, session: Session) -> None:
        """The session was taken for dead. Nothing that it held can commit any more."""
        if session is self.session:
            log_event(logging.WARNING, "session_lost", runs=len(self.floor.running))
            self.session = None
            self.floor.stop_all("lost")
            self.look_for_work()

    async def join(self) -> Session:
        async with self._joining:
            if self.session is None:
                session = Session(self._host.writer.store, self._tasks.values(), self._queues)
                await session.join(self._host.name, self._concurrency)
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
                if self.free_slots > 0:
                    self.hungry.set()
                self._sleepers.append(asyncio.get_running_loop().create_future())
                await self._sleepers[-1]

    async def call(self, channel: int, outage: Outage) -> bool:
        """One exchange. Returns whether it ended or claimed anything, or should be repeated."""
        self._calls_under_way += 1
        try:
            session = self.session or await self.join()
            ended, wanted = self._take_ended(session), min(self.free_slots, self._batch)
            self._must_call = False
            self._may_find_work = self._may_find_work and not wanted
            claimed = await self._trade(session, channel, ended, wanted, outage)
            if unclassified := self._unclassified:
                self._unclassified = []
                await self._classify(session, unclassified)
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
            await self._trade(session, self.channels, [], 1, outage, after_hint=seconds)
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
        self.floor.close()

    def _has_reason_to_call(self) -> bool:
        return bool(
            self.floor.ended or self._must_call or (self._may_find_work and self.free_slots > 0)
        )

    def _nudge(self) -> None:
        self.quiet.clear()
        sleepers, self._sleepers = self._sleepers, []
        for sleeper in sleepers:
            if not sleeper.done():
                sleeper.set_result(None)

    def _take_ended(self, session: Session) -> list[Attempt]:
        waiting = self.floor.ended
        count = min(len(waiting), self._batch)
        while (
            count > 1
            and sum([len(attempt.report) + attempt.effect_bytes for attempt in waiting[:count]])
            > _MOST_BYTES_IN_A_CALL
        ):
            count //= 2
        ended, self.floor.ended = waiting[:count], waiting[count:]
        return [attempt for attempt in ended if attempt.claim.session == session.id]

    async def _trade(
        self,
        session: Session,
        channel: int,
        ended: list[Attempt],
        wanted: int,
        outage: Outage,
        after_hint: float = 0,
    ) -> int:
        """Repeats the very same request until it is answered. Returns how many runs it claimed."""
        request, blobs = describe_endings(ended)
        fills = wanted == self.free_slots
        request.update(channel=channel, call=next(self._call_numbers), wanted=wanted, fills=fills)
        self._reserved += wanted
        try:
            while True:
                try:
                    reply = await session.exchange(request, blobs, after_hint)
                    break
                except RedisUnavailable as error:
                    after_hint = 0
                    await outage.wait(error)
        finally:
            self._reserved -= wanted
        outage.over()
        if reply.answer.get("dead") or session is not self.session:
            self.lose(session)
            return 0
        self._accept(session, reply, ended)
        return len(reply.answer["ids"])

    def _accept(self, session: Session, reply: Reply, ended: list[Attempt]) -> None:
        answer, host = reply.answer, self._host
        seconds, now = host.clock.seconds(), answer["now"]
        claim = Claim(host, session.id, answer["token"], now, seconds, answer.get("board_head"))
        attempts = read_claims(claim, answer["ids"], reply.attached, self._tasks)
        if self.accepting:
            self.floor.start(attempts)
        else:
            self.floor.ended += attempts

        self._unclassified = answer.get("unclassified") or self._unclassified
        if cancels := answer["cancels"]:
            self.floor.cancel(set(cancels))
        if refused := answer["refused"]:
            log_event(logging.WARNING, "endings_refused", run_ids=refused)
            ended = [attempt for attempt in ended if attempt.id not in refused]
        for hook in host.writer.hooks.on_endings if ended else ():
            hook(ended)
        for attempt in ended:
            attempt.effects = None  # They point back at it, and would keep it until a collection.

        if (next_due := answer.get("next_due")) is not None:
            if next_due <= now:
                self.look_for_work()
            else:
                self._next_due.set(seconds + (next_due - now) / 1000)

    async def _classify(self, session: Session, ids: list[str]) -> None:
        limits = dict.fromkeys(ids, "?")
        for id, name, arguments in await runs.read_arguments(self._host.writer.store, ids):
            task = self._tasks.get(name)
            try:
                limits[id] = (task and task.limit_for(task.signature.load(arguments))) or "?"
            except Exception:  # users' validators can raise anything; the run fails once claimed
                limits[id] = "?"
        await session.classify(limits)
