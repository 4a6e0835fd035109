"""A worker's calls: joining, renewing, exchanging runs, leaving."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import orjson

from dispatcher.model.ids import new_id
from dispatcher.model.tasks import TaskDefinition
from dispatcher.release import ABILITIES, VERSION
from dispatcher.store.core import Blobs, HintWait, Reply, Store, without_none

MAX_EXCHANGE = 1000
"""The most runs that one call ends, and the most that it claims."""
_STALLED_IN_A_CALL = 100


class Session:
    """One life of a worker, from joining until it leaves or is taken for dead."""

    def __init__(
        self,
        store: Store,
        tasks: Collection[TaskDefinition],
        queues: Sequence[str] | None,
        *,
        has_processes: bool = False,
    ) -> None:
        self.id = new_id()
        self._own_hint = f"{self.id}:drain"
        self.answered: dict[str, int] = {}
        """By channel, the last call that Redis has carried out and answered."""
        self._store = store
        self._tasks = tasks
        self._queues = sorted(queues) if queues else None
        self._rules = {
            name: _rule(task, name, has_processes) for task in tasks for name in task.names
        }
        profile = orjson.dumps([self._rules, self._queues, ABILITIES], option=orjson.OPT_SORT_KEYS)
        self.pool = hashlib.blake2b(profile, digest_size=8).hexdigest()
        self._profile = {"pool": self.pool, "queues": self._queues, "abilities": ABILITIES}

    async def join(self, name: str, concurrency: int) -> None:
        await publish_tasks(self._store, self._tasks)
        worker = {"name": name, "concurrency": concurrency, "version": VERSION}
        blobs = Blobs()
        tasks = [
            {
                "name": name,
                "rule": self._rules[name],
                "contract": blobs.add(task.signature.contract),
            }
            for task in self._tasks
            for name in task.names
        ]
        request = {
            "session": self.id,
            "lease": self._store.settings.lease,
            "worker": without_none(worker | self._profile),
            "tasks": tasks,
        }
        await self._store.call("join", request, blobs, once=True, patience=0)

    async def renew(self, progress: Mapping[str, Any], timeout: float) -> bool:
        """False if the session has been taken for dead."""
        request = {"session": self.id, "lease": self._store.settings.lease, "progress": 1}
        blobs = [orjson.dumps(progress)]
        reply = await self._store.call("renew", request, blobs, patience=0, timeout=timeout)
        return bool(reply.answer["alive"])

    async def exchange(
        self, request: dict[str, Any], blobs: Sequence[bytes], after_hint: float = 0
    ) -> Reply:
        """See exchange.lua. Until it has its answer, the caller must repeat the same request.

        With `after_hint`, Redis first waits up to that many seconds for word of work.
        """
        wait = HintWait((self._own_hint, self.pool), after_hint) if after_hint else None
        request = {**request, **self._profile, "session": self.id}
        reply = await self._store.call("exchange", request, blobs, patience=0, after=wait)
        if "forgotten" not in reply.answer:
            self.answered[str(request["channel"])] = request["call"]
        return reply

    async def reconcile(self, ids: Sequence[str], tokens: Sequence[str]) -> dict[str, Any]:
        """See reconcile.lua."""
        request = {"session": self.id, "answered": self.answered, "ids": ids, "tokens": tokens}
        return (await self._store.call("reconcile", request | self._profile, patience=0)).answer

    async def end_wait_for_hint(self) -> None:
        await self._store.hint(self._own_hint)

    async def classify(self, lane: str, fields: Mapping[str, Mapping[str, Any]]) -> None:
        await self._store.call("classify", {"lane": lane, "runs": [*fields.items()]}, patience=0)

    async def has_work(self, *, fleet: bool) -> bool:
        """See has_work.lua."""
        request = self._profile | {"fleet": fleet, "cursor": "0"}
        while True:
            answer = (await self._store.call("has_work", request)).answer
            if answer["has_work"] or answer["cursor"] == "0":
                return bool(answer["has_work"])
            request["cursor"] = answer["cursor"]

    async def report_stall(self, reason: str, attempts: Sequence[tuple[str, str]]) -> None:
        """`attempts` are the ids and tokens of what it held when it was taken for dead."""
        for first in range(0, len(attempts), _STALLED_IN_A_CALL):
            batch = attempts[first : first + _STALLED_IN_A_CALL]
            held = [{"id": id, "token": token} for id, token in batch]
            await self._store.call("stalled", {"reason": reason, "attempts": held}, patience=0)

    async def leave(self) -> None:
        await self._store.call("leave", {"session": self.id}, patience=0, timeout=1)


async def publish_tasks(store: Store, tasks: Collection[TaskDefinition]) -> None:
    blobs = Blobs()
    described = [
        {"name": name, "defaults": _defaults(task), "contract": blobs.add(task.signature.contract)}
        | ({"budget": task.budget.stored()} if task.budget and name == task.name else {})
        for task in tasks
        for name in task.names
    ]
    request = {"tasks": described, "names": [task.names for task in tasks]}
    await store.call("publish_tasks", request, blobs, patience=0)


def _defaults(task: TaskDefinition) -> dict[str, Any]:
    defaults = {"queue": task.queue, "priority": task.priority, "on_failure": task.on_failure}
    defaults |= {"redact": task.redact or None, "limits": _limits(task) or None}
    return without_none(defaults | _flow(task))


def _flow(task: TaskDefinition) -> dict[str, Any]:
    return {"fair": task.fair or None, "ordered": task.ordered or None, "expires": task.expires_ms}


def _limits(task: TaskDefinition) -> dict[str, Any]:
    count, window = task.rate or (None, None)
    limits = {
        "keyed": task.has_partitions or None,
        "max_concurrency": task.max_concurrency,
        "rate_count": count,
        "rate_window": window,
    }
    return without_none(limits)


def _rule(task: TaskDefinition, name: str, has_processes: bool) -> str:
    rule = {
        "queue": task.queue,
        "at_most_once": task.at_most_once or None,
        **_limits(task),
        **_flow(task),
        "signature": task.signature.digest,
        "alias_of": None if name == task.name else task.name,
        "on_failure": task.on_failure,
        "budget": task.budget and f"task:{task.name}",
        "process": (task.in_process and has_processes) or None,
    }
    return orjson.dumps(without_none(rule)).decode()
