"""One namespace in one Redis, and the calling convention of its scripts."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import orjson
from redis.exceptions import ResponseError

from dispatcher.errors import OutcomeUnknown, RedisUnusable
from dispatcher.model.ids import new_id
from dispatcher.settings import Settings
from dispatcher.store import background, calls, keys, refusals
from dispatcher.store.address import Address, find_address
from dispatcher.store.events import Event, log_audit_event, read_event
from dispatcher.store.link import ANSWER_TIMEOUT, Command, Link
from dispatcher.store.replication import Quorum
from dispatcher.store.scripts import load_script

_READ_PATIENCE = 3.0
_HINT_TIMEOUT = 1.0


class WrongType(RedisUnusable):
    """A key that other programs write to holds another kind of value than it should."""


class Reply(NamedTuple):
    answer: dict[str, Any]
    """Lua cannot tell an empty list from an empty map: only iterate over either, or test it."""
    attached: list[Any]


class HintWait(NamedTuple):
    names: Sequence[str]
    seconds: float


class Blobs(list[bytes]):
    """Payloads that travel beside a request, which refers to them by number."""

    def add(self, payload: bytes) -> int:
        self.append(payload)
        return len(self)


class Store:
    def __init__(self, settings: Settings, address: Address | None = None) -> None:
        self.settings = settings
        self.link = Link(
            lambda: address or find_address(settings.url, settings.namespace), settings
        )
        self.on_event: list[Callable[[Event], None]] = [log_audit_event]
        """Called, on any thread, with each audit event that a call from this process causes."""
        self._prefix = keys.prefix(settings.namespace)
        self._keys: Command = (2, self.key("meta").encode(), self.key("absent").encode())

    def key(self, name: str, id: str | None = None) -> str:
        return self._prefix + (name if id is None else f"{name}:{id}")

    async def call(
        self,
        name: str,
        request: Mapping[str, Any] | None = None,
        blobs: Sequence[bytes] = (),
        *,
        once: bool = False,
        id: str | None = None,
        patience: float | None = None,
        timeout: float = ANSWER_TIMEOUT,
        after: HintWait | None = None,
        writes: bool | None = None,
    ) -> Reply:
        """Run a script. Top-level values of None are left out of the request.

        `once` makes any script safe to re-send, by having Redis keep its answer for a while.
        `id` is what `OutcomeUnknown` will carry. Loops that try again anyway pass `patience=0`.
        With `after`, Redis runs the script when that wait ends, with no round trip between.
        `writes` says whether this call writes, in place of the script's mode.
        """
        fields = without_none(request or {})
        if name in calls.WRITES_WITH:
            writes = calls.WRITES_WITH[name] in fields
        script = load_script(name, with_flags=not self.link.address.is_fake, writes=writes)
        if once:
            fields["receipt"] = new_id()
        if patience is None:
            patience = self._patience(script.writes)
        command: Command = (b"EVALSHA", script.sha, *self._keys, orjson.dumps(fields), *blobs)
        try:
            answer, events, *attached = await self.link.send(
                command,
                patience=patience,
                writes=script.writes,
                timeout=timeout,
                script=script.source,
                after=after and self._pop_hint(after),
                blocks=after.seconds if after else 0,
                quorum=self._quorum(name) if self.settings.replicas and script.writes else None,
            )
        except ResponseError as error:
            text, called = script.locate(str(error)), script.command_at(str(error))
            raise self._explain(f"{name}.lua", text, called) from None
        except refusals.WritesRefused:
            if script.writes and name in calls.ANSWERS_WITHOUT_WRITING:
                with contextlib.suppress(RedisUnusable):  # it had something to write after all
                    return await self.call(name, request, blobs, patience=0, writes=False)
            raise
        except OutcomeUnknown as error:
            raise OutcomeUnknown(f"{error} Its id is {id}." if id else str(error), id) from None
        for event in orjson.loads(events) if events else ():
            readable = read_event(event)
            for listener in self.on_event:
                listener(readable)
        return Reply(orjson.loads(answer) or {}, attached)

    async def read(self, command: Command) -> Any:
        """Send a command that changes nothing. Only scripts check the format, so call one first."""
        try:
            return await self.link.send(command, patience=self._patience(writes=False))
        except ResponseError as error:
            raise self._explain(str(command[0]), str(error)) from None

    async def read_foreign(self, command: Command, blocks: float = 0) -> Any:
        """Read a key that other programs write to, trying once."""
        try:
            return await self.link.send(command, blocks=blocks)
        except ResponseError as error:
            if str(error).startswith("WRONGTYPE"):
                raise WrongType(str(error)) from None
            raise self._explain(str(command[0]), str(error)) from None

    async def now(self) -> int:
        return int((await self.call("clock")).answer["now"])

    async def wait_for_hint(self, name: str, seconds: float) -> bool:
        """Block until a script leaves a hint for `name`. Each hint wakes one waiter."""
        command = self._pop_hint(HintWait([name], seconds))
        return await self.link.send(command, blocks=seconds) is not None

    async def hint(self, name: str) -> None:
        await self.link.send(("ZADD", self.key("wake", name), 0, "work"), timeout=_HINT_TIMEOUT)

    async def aclose(self) -> None:
        await self.link.aclose()
        for side in (background.blocking, background.renewals):
            if side.started:
                await asyncio.wrap_future(side.submit(self.link.aclose()))

    def _patience(self, writes: bool) -> float:
        resend_for = self.settings.resend_for / 1000
        return resend_for if writes else min(resend_for, _READ_PATIENCE)

    def _pop_hint(self, wait: HintWait) -> Command:
        return ("BZPOPMIN", *(self.key("wake", name) for name in wait.names), wait.seconds)

    def _quorum(self, name: str) -> Quorum | None:
        test = calls.needs_replicas(name) if self.link.replicas else None
        return test and Quorum(self.link.replicas, self.key("receipt", "replicas"), test)

    def _explain(self, call: str, text: str, command: str | None = None) -> RedisUnusable:
        return refusals.explain_call(call, text, self.settings.namespace, command)


def to_blob(value: object) -> bytes:
    """JSON for a batch. It is copied, since orjson's own result holds 4 KB however short it is."""
    return b"%b" % orjson.dumps(value)


def without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    """In Lua a JSON null is a value, and a true one."""
    return {name: value for name, value in fields.items() if value is not None}
