"""Starting and reading runs."""

from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import datetime
from operator import attrgetter, itemgetter
from typing import Any, Literal, NamedTuple

from dispatcher.errors import RedisUnavailable
from dispatcher.model.header import Header
from dispatcher.model.payloads import load_value
from dispatcher.model.records import AttemptInfo, Progress, RunInfo, StepInfo
from dispatcher.model.times import to_datetime
from dispatcher.store import fleet
from dispatcher.store.core import Blobs, Store
from dispatcher.store.sharing import BATCH_ITEMS, SharedCall, in_batches

_PLAIN_FIELDS = {"task", "queue", "priority", "meta", "signature", "shapes", "redact"}
_OMISSIONS: tuple[tuple[Literal["args", "result"], str], ...] = (
    ("args", "args_omitted"),
    ("result", "results_omitted"),
)


class NewRun(NamedTuple):
    id: str
    spec: dict[str, Any]
    """As `headers.new` in Lua takes it. Runs with equal specs are stored together."""
    arguments: bytes


class RunGroup(NamedTuple):
    """Runs that Redis stores in one step."""

    spec: dict[str, Any]
    ids: list[str]
    arguments: list[bytes]


def group_runs(runs: Iterable[tuple[str, dict[str, Any], bytes]]) -> list[RunGroup]:
    """Each run has the fields of a `NewRun`."""
    groups: list[RunGroup] = []
    last, ids, payloads = None, list[str](), list[bytes]()
    for id, spec, arguments in runs:
        if spec != last or "key" in spec or len(ids) == BATCH_ITEMS:
            last, ids, payloads = spec, [], []
            groups.append(RunGroup(spec, ids, payloads))
        ids.append(id)
        payloads.append(arguments)
    return groups


def pack_groups(groups: Iterable[RunGroup], blobs: Blobs) -> list[dict[str, Any]]:
    """Specs for `runs.create_from_request` in Lua."""
    specs = []
    for spec, ids, arguments in groups:
        specs.append({**spec, "ids": ids, "first": len(blobs) + 1})
        blobs += arguments
    return specs


async def enqueue_one(store: Store, run: NewRun) -> tuple[str, bool]:
    """The id of the run, and whether it is an earlier one with the same key."""
    if not run.spec.keys() <= _PLAIN_FIELDS:
        await fleet.require_for(store, (run.spec,))
    holder = await _enqueue_shared(store, run)
    return holder or run.id, holder is not None


async def enqueue(store: Store, runs: Sequence[NewRun]) -> None:
    await fleet.require_for(store, (run.spec for run in runs[:1]))
    stored = 0
    for batch in in_batches(runs, attrgetter("arguments")):
        try:
            await _enqueue_batch(store, batch)
        except RedisUnavailable as error:
            if stored:
                error.enqueued = tuple(run.id for run in runs[:stored])
                error.args = (f"{error} Before that, the first {stored:,} runs were enqueued.",)
            raise
        stored += len(batch)


async def _enqueue_batch(store: Store, runs: Sequence[NewRun]) -> list[str | None]:
    """For each, the run that already had its key, if any."""
    id, spec, arguments = runs[0]
    if len(runs) == 1 and spec.keys() <= _PLAIN_FIELDS and "priority" in spec and "queue" in spec:
        await store.call("enqueue_plain", spec, (id.encode(), arguments), id=id)
        return [None]
    blobs = Blobs()
    groups = pack_groups(group_runs(runs), blobs)
    # A re-send is known by its ids, but an enqueue that replaces a run's arguments leaves none.
    replaces = any("debounce" in group for group in groups)
    reply = await store.call("enqueue", {"groups": groups}, blobs, id=id, once=replaces)
    holders = reply.answer.get("holders", {})
    return [holders.get(run.id) for run in runs]


_enqueue_shared: SharedCall[NewRun, str | None] = SharedCall(
    _enqueue_batch, payload_of=attrgetter("arguments"), id_of=attrgetter("id"), is_repeatable=True
)


async def read(
    store: Store, ids: Sequence[str], *, history: bool = False, max_bytes: int | None = None
) -> list[RunInfo]:
    """Leaves out those that do not exist."""
    views = _read_views(store, ids, history=history, max_bytes=max_bytes)
    return [_describe(view, *stored) async for view, stored in views]


async def read_arguments(store: Store, ids: Sequence[str]) -> AsyncIterator[tuple[str, bytes]]:
    """The id and the stored arguments of each run that has them."""
    while ids:
        _, attached = await store.call("read_arguments", {"ids": ids})
        for id, arguments in zip(ids, attached, strict=False):
            yield id, arguments or b""
        ids = ids[len(attached) :]


def read_json(payload: bytes | None) -> dict[str, Any]:
    """A stored record, or nothing if it is missing or corrupt."""
    try:
        value = load_value(payload or b"{}")
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def read_header(stored: bytes | None) -> Header:
    return Header(read_json(stored))


def optional_time(millis: int | None) -> datetime | None:
    return None if millis is None else to_datetime(millis)


async def _read_views(
    store: Store, ids: Sequence[str], **options: object
) -> AsyncIterator[tuple[dict[str, Any], list[Any]]]:
    """Each with its header, arguments and result."""
    while ids:
        answer, attached = await store.call("read_runs", {"ids": ids, **options})
        for i, view in enumerate(answer["runs"]):
            yield view, attached[3 * i : 3 * i + 3]
        ids = ids[answer["read"] :]


def _describe(view: dict[str, Any], header: bytes, args: bytes, result: bytes | None) -> RunInfo:
    try:
        return _read_run(view, header, args, result)
    except (ValueError, TypeError, OverflowError):
        bare: dict[str, Any] = {
            name: view[name] for name in ("id", "status", "queue", "redact") if name in view
        }
        return _read_run(bare, b"", args, b'{"error":"Its stored record is corrupt."}')


def _read_run(view: dict[str, Any], header: bytes, args: bytes, result: bytes | None) -> RunInfo:
    run, ending, status = read_header(header), read_json(result), view["status"]
    progress = view.get("progress")
    return RunInfo(
        id=view["id"],
        task=run.task,
        status=status,
        wait_reason=view.get("wait_reason"),
        args=read_json(args),
        redacted=view.get("redact", []),
        args_dropped="args_dropped" in view,
        omitted=[name for name, mark in _OMISSIONS if mark in view],
        queue=view["queue"],
        priority=run.priority,
        attempts=run.attempts + (status in ("running", "succeeded") or "suspended" in view),
        enqueued_at=to_datetime(run.enqueued_at),
        due_at=to_datetime(run.enqueued_at if "is_never_due" in view else run.due),
        started_at=optional_time(view.get("started_at") or ending.get("started_at")),
        ended_at=optional_time(view.get("ended_at")),
        result=ending.get("value"),
        error=ending.get("error"),
        traceback=ending.get("traceback"),
        retrying=bool(run.retrying) and status in ("waiting", "running"),
        cancel_requested=bool(run.cancel) and status == "running",
        may_have_run=run.claimed_once,
        worker=view.get("worker") or ending.get("worker"),
        progress=Progress(**progress) if progress else None,
        key=run.key,
        parent_id=run.parent,
        schedule_id=run.schedule,
        fire_time=optional_time(run.fire_time),
        history=[_describe_attempt(read_json(each.encode())) for each in view.get("history", ())],
        steps=[_describe_step(x) for x in sorted(view.get("steps", ()), key=itemgetter("order"))],
    )


def _describe_attempt(report: dict[str, Any]) -> AttemptInfo:
    return AttemptInfo(**report | {"started_at": optional_time(report.get("started_at"))})


def _describe_step(step: dict[str, Any]) -> StepInfo:
    times = {name: optional_time(step.get(name)) for name in ("started_at", "ended_at", "ends_at")}
    return StepInfo(**step | times)
