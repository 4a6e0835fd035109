"""Turns new artifacts into the runs of reactive agents, and the wakes of timer agents.

Every worker has a router, and each agent is lent to one of them at a time. The loan only saves
work: a step is stored only if no other was stored since its router looked.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncGenerator, Callable, Sequence

from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.board.rules.artifacts import START, Entry, Position
from dispatcher.board.rules.routing import Routed, Routing
from dispatcher.board.rules.subscriptions import Similarity
from dispatcher.board.rules.views import Span
from dispatcher.board.store import pages, routing
from dispatcher.board.store.routing import RouteState
from dispatcher.duty import Duty, stop_all
from dispatcher.errors import DispatcherError
from dispatcher.logs import log_event
from dispatcher.model.ids import new_id
from dispatcher.runtime import Runtime
from dispatcher.store.sharing import BATCH_BYTES

MAX_QUEUED = 10_000
"""With this many of an agent's runs due, the rest of its backlog stays on the board until half
of them have started."""

_BUSY_SECONDS = 0.02
_QUEUE_FULL_SECONDS = 0.05
_STANDBY_SECONDS = 0.25
_AFTER_FAILURE_SECONDS = 5.0


class AgentRoute:
    """One agent's routing, with a copy of its waiting artifacts that is good for one version."""

    def __init__(
        self, runtime: Runtime, router: str, agent: AgentDefinition, similarity: Similarity | None
    ) -> None:
        self.agent = agent
        self.job: asyncio.Task[None] | None = None
        self.rests_until = 0.0
        self._store, self._hooks = runtime.store, runtime.hooks
        self._router = router
        self._similarity = similarity
        self._copy: tuple[str, Routing] | None = None

    def is_current(self, state: RouteState) -> bool:
        return self._copy is not None and self._copy[0] == state.version

    def forget(self) -> None:
        self._copy = None

    async def advance(self, state: RouteState) -> None:
        """Route what is unread, a page a step, until that is done or the agent has runs enough."""
        agent, store = self.agent, self._store
        copy = self._copy if self.is_current(state) else None
        # From here on the copy runs ahead of Redis, so it is void unless every step is stored.
        self.forget()
        if copy is None:
            producer = (agent.wakes or agent).name
            rules = Routing(producer, agent.subscriptions, state.first_seen, self._similarity)
            restored = await routing.read_gathered(store, agent.name)
        else:
            rules, restored = copy[1], []

        async def store_step(routed: Routed, read_to: Position) -> bool:
            nonlocal state
            version = await routing.store_step(store, self._router, agent, state, routed, read_to)
            state = state._replace(version=version or "")
            return version is not None

        # Redis stores the page before and reads the page after while this one is being routed.
        unread, room = self._unread(state), MAX_QUEUED - state.queued
        reading = asyncio.ensure_future(anext(unread))
        storing: asyncio.Task[bool] | None = None
        try:
            entries, caught_up = await reading
            while True:
                room -= len(entries)
                if goes_on := not caught_up and room > 0:
                    reading = asyncio.ensure_future(anext(unread))
                await asyncio.sleep(0)
                now = state.now if caught_up else None
                routed = await self._in_thread(rules.route, entries, now, restored)
                if storing is not None and not await storing:
                    return
                read_to = state.head if caught_up else entries[-1].position
                if goes_on:  # Else the read would queue behind the step, with nothing to route.
                    entries, caught_up = await reading
                storing, restored = asyncio.create_task(store_step(routed, read_to)), []
                if not goes_on:
                    break
            if await storing:
                self._copy = state.version, rules
        except asyncio.CancelledError:
            rules.abandon()
            raise
        finally:
            with contextlib.suppress(Exception):  # an error of theirs is on its way up already
                await stop_all(filter(None, [reading, storing]))
            await unread.aclose()

    async def _in_thread(self, route: Callable[..., Routed], *args: object) -> Routed:
        """Predicates are the user's code, which may well query a database."""
        loop, hooks = asyncio.get_running_loop(), self._hooks
        return await loop.run_in_executor(
            hooks.test_thread, hooks.call_in_this_thread, route, *args
        )

    async def _unread(self, state: RouteState) -> AsyncGenerator[tuple[list[Entry], bool], None]:
        """Pages, each with whether it is the last."""
        spans = [Span(name, after, state.head) for name, after in state.positions.items()]
        entries: list[Entry] = []
        async with contextlib.aclosing(pages.scan(self._store, spans)) as scan:
            async for chunk in scan:
                entries += chunk
                size = sum([len(entry.payload) for entry in entries])
                if len(entries) >= pages.PAGE or size >= BATCH_BYTES:
                    yield entries, False
                    entries = []
        yield entries, True


class Router(Duty):
    """In a running worker each agent advances in a task of its own, so none holds up another."""

    def __init__(
        self, runtime: Runtime, agents: Sequence[AgentDefinition], similarity: Similarity | None
    ) -> None:
        self._store = runtime.store
        self.interval = 0.4 * self._store.settings.leader_lease / 1000
        self._id = new_id()
        self._agents = agents
        self._routes = [AgentRoute(runtime, self._id, agent, similarity) for agent in agents]
        self._type_names = sorted({name for agent in agents for name in agent.tracked_types})
        self._in_background = False
        self._listener: asyncio.Task[None] | None = None
        self._head = START
        self._owns_any = False
        self._look_again_in = math.inf

    async def run(self) -> None:
        self._in_background = True
        try:
            await super().run()
        finally:
            await self._stop_tasks()

    async def step(self) -> bool:
        # Reaped before the poll, so that no state can be older than its agent's last step.
        for route in self._routes:
            self._reap(route)
        lease = self._store.settings.leader_lease
        states = await routing.poll(self._store, self._id, self._agents, lease)
        self._head, now = states[0].head, states[0].now
        self._owns_any = any(state.owned for state in states)
        deadlines = [each.deadline for each in states if each.deadline and each.deadline > now]
        self.next_deadline = min(deadlines, default=None)
        self._look_again_in = min(self.interval, ((self.next_deadline or math.inf) - now) / 1000)
        for route, state in zip(self._routes, states, strict=True):
            self._start(route, state)
        if self._in_background:
            return False
        if jobs := self._jobs():
            await asyncio.wait(jobs)
            return True
        # Not idle either while another router has work, or has died and left its loan to run out.
        elsewhere = any(each.has_work and not each.owned for each in states)
        await asyncio.sleep(_BUSY_SECONDS if elsewhere else 0)
        return elsewhere

    async def wait(self) -> None:
        jobs, first = self._jobs(), asyncio.FIRST_COMPLETED
        # A stream of publishes would end every wait at once, so listen only after a pause.
        if jobs and (await asyncio.wait(jobs, timeout=_BUSY_SECONDS, return_when=first))[0]:
            return
        if not self._owns_any:
            await asyncio.sleep(min(_STANDBY_SECONDS, self.interval))
        # The listener outlives a wait, since cancelling it would cost its connection.
        self._listener = self._listener or asyncio.create_task(
            routing.wait_for_artifact(self._store, self._type_names, self._head, self.interval)
        )
        timeout = self._look_again_in if self._look_again_in < self.interval else None
        await asyncio.wait([*jobs, self._listener], timeout=timeout, return_when=first)
        if self._listener.done():
            listener, self._listener = self._listener, None
            listener.result()

    async def aclose(self) -> None:
        await self._stop_tasks()
        if self._owns_any:
            await routing.poll(self._store, self._id, self._agents, lease=0)

    def _start(self, route: AgentRoute, state: RouteState) -> None:
        if route.job is not None or time.monotonic() < route.rests_until:
            return
        if not state.owned:
            route.forget()
        elif state.has_work and state.queued >= MAX_QUEUED // 2:
            self._look_again_in = min(self._look_again_in, _QUEUE_FULL_SECONDS)
        elif state.has_work or not route.is_current(state):
            route.job = asyncio.create_task(route.advance(state))

    def _reap(self, route: AgentRoute) -> None:
        if route.job is None or not route.job.done():
            return
        job, route.job = route.job, None
        try:
            job.result()
        except Exception as error:
            if isinstance(error, DispatcherError) or not self._in_background:
                raise
            # Such as an embedding model that will not load. The artifacts stay unread.
            route.rests_until = time.monotonic() + _AFTER_FAILURE_SECONDS
            log_event(logging.ERROR, "routing_failed", agent=route.agent.name, error=repr(error))

    def _jobs(self) -> list[asyncio.Task[None]]:
        return [route.job for route in self._routes if route.job is not None]

    async def _stop_tasks(self) -> None:
        tasks = [*self._jobs(), *filter(None, [self._listener])]
        self._listener = None
        for route in self._routes:
            route.job = None
        with contextlib.suppress(Exception):  # Whatever was not stored is routed again.
            await stop_all(tasks)
