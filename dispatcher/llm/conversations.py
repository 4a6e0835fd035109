"""Names the steps of each `agent.run` in a handler, so that a replay finds them again."""

import asyncio
import dataclasses
import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar
from uuid import UUID

from pydantic import BaseModel
from pydantic_ai import RunContext
from pydantic_core import to_json

from dispatcher.context.attempt import Attempt, Effect
from dispatcher.llm.failures import ErrorPolicy
from dispatcher.logs import current_attempt
from dispatcher.steps.calls import Calls
from dispatcher.steps.journal import current_step
from dispatcher.steps.record import Identity

Value = TypeVar("Value")


def running_attempt() -> Attempt | None:
    """That of the handler which the caller is part of."""
    attempt = current_attempt.get()
    return attempt if attempt is not None and attempt.runner is not None else None


def attempt_outside_steps() -> Attempt | None:
    """What happens inside a step is stored whole with that step."""
    attempt, step = running_attempt(), current_step.get()
    return None if step is not None and step.journal.attempt is attempt else attempt


def digest(*parts: object, length: int = 8) -> str:
    text = to_json(parts, bytes_mode="base64", fallback=lambda each: type(each).__name__)
    return hashlib.sha256(text).hexdigest()[:length]


class Conversation:
    """One run of a pydantic-ai agent. It is its steps' caller, whichever tasks they are in."""

    def __init__(self, attempt: Attempt, name: str) -> None:
        self.attempt, self.name = attempt, name
        self._response = ""
        self._counts = Counter[str]()
        self._since_request: list[Identity] = []

    def about(self, call_id: str, length: int = 8) -> str:
        """A mark for one tool call. Some models give the same ids in every response."""
        return digest(self.attempt.id, self.name, self._response, call_id, length=length)

    def calls(self) -> Calls:
        return Calls(self.attempt, self)

    async def step(
        self, what: str, function: Callable[[], Awaitable[Any]], policy: ErrorPolicy
    ) -> Any:
        name = f"{self.name}: {what}"
        self._since_request.append(Identity("step", name, self._counts[name]))
        self._counts[name] += 1
        return await self.calls().step(name, function, function, policy)

    async def request(
        self, what: str, function: Callable[[], Awaitable[Any]], policy: ErrorPolicy
    ) -> Any:
        self._since_request = []
        response = await self.step(what, function, policy)
        self._response = digest(response, self._since_request[0].field, length=32)
        return response

    async def wait(self, begin: Callable[[Calls], Awaitable[Value]]) -> Value:
        """A run has one wait at a time, so agents that run side by side take turns."""
        calls = self.calls()

        async def in_turn() -> Value:
            async with self.attempt.state(Conversations).waiting:
                return await begin(calls)

        return await calls.at_home(in_turn())

    def next_name(self, what: str) -> str:
        """One that no other wait or step of the run has."""
        self._counts[name := f"{self.name}: {what}"] += 1
        return f"{name} {self._counts[name]}"

    def ask_again_after(self, error: Exception) -> None:
        """If this error fails the attempt, the next does not replay the last response."""
        if self._since_request:
            self.calls().journal.note_spoiled(error, self._since_request)


class Conversations(Effect):
    """Those that the handler's own task starts are known by their order, and so outlive a change
    of prompt. Other tasks can get there in any order, so theirs are known by what they ask."""

    def __init__(self) -> None:
        self.waiting = asyncio.Lock()
        self._started = Counter[str]()
        self._is_in_order: dict[str, bool] = {}
        self._by_run_id: dict[tuple[str, str], Conversation] = {}

    def new_run_id(self, attempt: Attempt) -> str:
        run_id = f"{attempt.id}-{len(self._is_in_order) + 1}"
        self._is_in_order[run_id] = asyncio.current_task() is attempt.runner
        return run_id

    def find(self, attempt: Attempt, agent: str, run: RunContext[Any]) -> Conversation:
        run_id = run.run_id or ""
        if (agent, run_id) not in self._by_run_id:
            if run_id not in self._is_in_order:  # The handler has chosen it.
                name = f"{agent} {digest(run_id, length=16)}"
            elif self._is_in_order[run_id]:
                name = agent
            else:
                name = f"{agent} {digest(*_question(run), length=16)}"
            self._started[name] += 1
            name += f" #{count}" if (count := self._started[name]) > 1 else ""
            self._by_run_id[agent, run_id] = Conversation(attempt, name)
        return self._by_run_id[agent, run_id]


def _question(run: RunContext[Any]) -> list[object]:
    """Without times, connections and whatever else differs between passes."""
    deps = run.deps
    if dataclasses.is_dataclass(deps):
        given = [getattr(deps, field.name, None) for field in dataclasses.fields(deps)]
    else:
        given = [*dict(deps).values()] if isinstance(deps, BaseModel | dict) else [deps]
    history = [getattr(part, "content", None) for each in run.messages for part in each.parts]
    return [run.prompt, history, [each for each in given if isinstance(each, str | int | UUID)]]
