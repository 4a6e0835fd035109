"""Starting, reading and steering runs."""

import base64
import binascii
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import orjson

from dispatcher.errors import Conflict, RedisUnavailable, RunNotFound
from dispatcher.model.payloads import load_value
from dispatcher.model.records import AttemptInfo, Page, Progress, RunInfo, RunStatus
from dispatcher.model.times import to_datetime
from dispatcher.store.core import Blobs, Store

BATCH_RUNS = 1000
BATCH_BYTES = 4 * 1024 * 1024
_PLAIN_SPECS = ({"task", "queue", "priority"}, {"task", "queue", "priority", "meta"})

Item = TypeVar("Item")


class NewRun(NamedTuple):
    id: str
    spec: dict[str, Any]
    """As `runs.header` in Lua takes it. Runs with equal specs are stored together."""
    arguments: bytes


def group_runs(
    runs: Iterable[tuple[str, dict[str, Any], bytes]], blobs: Blobs
) -> list[dict[str, Any]]:
    """Specs for `runs.create_from_request` in Lua. Each run has the fields of a `NewRun`."""
    groups: list[dict[str, Any]] = []
    ids: list[str] = []
    last = None
    for id, spec, arguments in runs:
        blobs.append(arguments)
        if spec != last or "key" in spec or len(ids) == BATCH_RUNS:
            last, ids = spec, []
            groups.append({**spec, "ids": ids, "first": len(blobs)})
        ids.append(id)
    return groups


def in_batches(
    items: Sequence[Item], payload_of: Callable[[Item], bytes]
) -> Iterator[Sequence[Item]]:
    """As many at a time as one call may carry, by count and by bytes."""
    start = size = 0
    for index, item in enumerate(items):
        if index - start == BATCH_RUNS or size > BATCH_BYTES:
            yield items[start:index]
            start, size = index, 0
        size += len(payload_of(item))
    if items:
        yield items[start:]


async def enqueue_one(store: Store, run: NewRun) -> str | None:
    """As `enqueue`, by a quicker script where that will do."""
    if run.spec.keys() not in _PLAIN_SPECS:
        return await enqueue(store, [run])
    await store.call("enqueue_plain", run.spec, (run.id.encode(), run.arguments), id=run.id)
    return None


async def enqueue(store: Store, runs: Sequence[NewRun]) -> str | None:
    """Returns the run that already had the key, if the one run given has a key that is taken."""
    holder, stored = None, 0
    for batch in in_batches(runs, attrgetter("arguments")):
        blobs = Blobs()
        request = {"groups": group_runs(batch, blobs)}
        try:
            reply = await store.call("enqueue", request, blobs, id=batch[0].id)
        except RedisUnavailable as error:
            if stored:
                error.enqueued = tuple(run.id for run in runs[:stored])
                error.args = (f"{error} Before that, the first {stored:,} runs were enqueued.",)
            raise
        holder, stored = reply.answer.get("holder"), stored + len(batch)
    return holder


async def cancel(store: Store, id: str) -> bool:
    answer = (await store.call("cancel", {"id": id}, once=True, id=id)).answer
    if answer.get("missing"):
        raise RunNotFound(id)
    return bool(answer["cancelled"])


async def retry(store: Store, id: str) -> None:
    answer = (await store.call("retry", {"id": id}, once=True, id=id)).answer
    if answer.get("missing"):
        raise RunNotFound(id)
    if status := answer.get("status"):
        raise Conflict(f"Run {id} is {status}. Only failed, cancelled and lost runs are retried.")
    if holder := answer.get("holder"):
        raise Conflict(f"Run {id} was not retried: the newer run {holder} has its key now.")


async def watch(store: Store, id: str, listener: str) -> tuple[RunStatus, bytes | None]:
    """The run's status, and its result if it has ended. If not, `listener` will get a notice."""
    answer, attached = await store.call("watch", {"id": id, "listener": listener}, patience=0)
    if answer.get("missing"):
        raise RunNotFound(id)
    return answer["status"], attached[0] if attached else None


async def next_notices(store: Store, listener: str, seconds: float) -> list[str]:
    key = store.key("notices", listener)
    popped = await store.link.send(
        ("BLMPOP", seconds, 1, key, "LEFT", "COUNT", 500), blocks=seconds
    )
    return [id.decode() for id in popped[1]] if popped else []


async def read(store: Store, ids: Sequence[str], *, history: bool = False) -> list[RunInfo]:
    """Leaves out those that do not exist."""
    answer, attached = await store.call("read_runs", {"ids": ids, "history": history})
    return [_describe(view, *attached[3 * i : 3 * i + 3]) for i, view in enumerate(answer["runs"])]


async def read_arguments(store: Store, ids: Sequence[str]) -> list[tuple[str, str, bytes]]:
    """The id, task and stored arguments of each run that exists."""
    answer, attached = await store.call("read_runs", {"ids": ids})
    return [
        (view["id"], read_json(attached[3 * i]).get("task", "?"), attached[3 * i + 1] or b"")
        for i, view in enumerate(answer["runs"])
    ]


async def find(
    store: Store, status: RunStatus, limit: int, cursor: str | None, **filters: str | None
) -> Page[RunInfo]:
    request = {"status": status, "limit": limit, "cursor": _read_cursor(cursor, status), **filters}
    answer = (await store.call("list_runs", request)).answer
    found = await read(store, list(answer["ids"])) if answer["ids"] else []
    following = answer.get("cursor")
    return Page(found, following and base64.urlsafe_b64encode(orjson.dumps(following)).decode())


def read_json(payload: bytes | None) -> dict[str, Any]:
    """A stored record, or nothing if it is missing or corrupt."""
    try:
        value = load_value(payload or b"{}")
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def optional_time(millis: int | None) -> datetime | None:
    return None if millis is None else to_datetime(millis)


def _read_cursor(cursor: str | None, status: RunStatus) -> dict[str, str] | None:
    if cursor is None:
        return None
    needed = {"running": {"id"}, "waiting": {"id", "score", "lane"}}.get(status, {"id", "score"})
    try:
        fields = orjson.loads(base64.urlsafe_b64decode(cursor))
        if needed <= fields.keys() and all(isinstance(value, str) for value in fields.values()):
            int(fields.get("score", 0))
            return {"limit": "", **fields}
    except (ValueError, AttributeError, binascii.Error):
        pass
    raise ValueError("cursor: pass the cursor of the page before, with the same filters.")


def _describe(view: dict[str, Any], header: bytes, args: bytes, result: bytes | None) -> RunInfo:
    try:
        return _read_run(view, header, args, result)
    except (ValueError, TypeError, OverflowError):
        bare = {name: view[name] for name in ("id", "status", "queue")}
        return _read_run(bare, b"", args, b'{"error":"Its stored record is corrupt."}')


def _read_run(view: dict[str, Any], header: bytes, args: bytes, result: bytes | None) -> RunInfo:
    run, ending, status = read_json(header), read_json(result), view["status"]
    enqueued_at = run.get("enqueued_at", 0)
    progress = view.get("progress")
    return RunInfo(
        id=view["id"],
        task=run.get("task", "?"),
        status=status,
        args=read_json(args),
        queue=view["queue"],
        priority=run.get("priority", 0),
        attempts=run.get("attempts", 0) + (status in ("running", "succeeded")),
        enqueued_at=to_datetime(enqueued_at),
        due_at=to_datetime(run.get("due_at", enqueued_at)),
        started_at=optional_time(view.get("started_at") or ending.get("started_at")),
        ended_at=optional_time(view.get("ended_at")),
        result=ending.get("value"),
        error=ending.get("error"),
        traceback=ending.get("traceback"),
        worker=view.get("worker") or ending.get("worker"),
        progress=Progress(**progress) if progress else None,
        key=run.get("key"),
        parent_id=run.get("parent"),
        schedule_id=run.get("schedule"),
        fire_time=optional_time(run.get("fire_time")),
        history=[_describe_attempt(read_json(each.encode())) for each in view.get("history", ())],
    )


def _describe_attempt(report: dict[str, Any]) -> AttemptInfo:
    return AttemptInfo(**report | {"started_at": optional_time(report.get("started_at"))})
