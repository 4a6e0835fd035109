"""Storing, steering and reading schedules."""

import contextlib
import hashlib
import json
from collections.abc import AsyncIterator, Iterator, Sequence
from operator import attrgetter
from typing import Any, Literal, NamedTuple, get_args

import orjson

from dispatcher.errors import Conflict
from dispatcher.model.durations import DAY, SECOND
from dispatcher.model.jitter import seed_of
from dispatcher.model.lateness import LATE_SECONDS, overdue_seconds
from dispatcher.model.records import (
    BackfillInfo,
    MissedSlots,
    Reminder,
    ScheduleInfo,
    ScheduleStatus,
    WatchInfo,
)
from dispatcher.model.schedule import Kind, ScheduleDefinition
from dispatcher.model.slot_plans import GRID_KINDS
from dispatcher.model.slots import slots_for
from dispatcher.model.times import to_datetime
from dispatcher.release import VERSION
from dispatcher.store.core import Blobs, Store, without_none
from dispatcher.store.fleet import refusal
from dispatcher.store.runs import optional_time, read_json
from dispatcher.store.sharing import in_batches

_DECLARE_BATCH = 200
_READ_BATCH = 500
_IDS_SHOWN = 5
_STATE_NUMBERS = ("flying", "iteration", "position", "registered_at", "not_before")
SPENT = (
    "It has already fired, so it stays finished and will not run at its new time. To run it again, "
    "put it with rearm=True, or give it a new id."
)


class PreparedSchedule(NamedTuple):
    definition: ScheduleDefinition
    arguments: bytes
    fields: dict[str, Any]
    """For the headers of its runs."""


async def put(store: Store, schedule: PreparedSchedule, *, rearm: bool = False) -> None:
    blobs, id = Blobs(), schedule.definition.id
    spec = _spec(schedule, store.settings.runtime_audit_limit, blobs)
    spec |= {"rearm": True} if rearm else {}
    reply = await store.call("put_schedule", {"spec": spec}, blobs, once=True, id=id)
    if reply.answer.get("declared"):
        raise declared_conflict(id)
    if older := reply.answer.get("older"):
        raise refusal(f"The schedule {id!r}, which needs {spec['needs']!r},", older)


def declared_conflict(id: str) -> Conflict:
    return Conflict(
        f"The schedule {id!r} is declared by the app. Edit it there, or choose another id."
    )


async def declare(
    store: Store, schedules: Sequence[PreparedSchedule], *, retire_all: bool, stamp: int | None
) -> int | None:
    """Store an app's schedules and retire the rest. Returns the stamp of this start, or None if a
    later one has taken over. With `stamp`, restores what that earlier start declared."""
    needing = {_needs(schedule): schedule.definition.id for schedule in schedules}
    begin = {
        "begin": True,
        "ids": [schedule.definition.id for schedule in schedules],
        "needs": [ability for ability in needing if ability],
        "retire_all": retire_all,
        "audit_limit": store.settings.audit_limit,
        "stamp": stamp,
    }
    answer = (await store.call("declare", begin, once=True)).answer
    if taken := answer.get("taken"):
        raise Conflict(
            f"The app declares {_some(taken)}, made at run time. "
            "Delete that (`dispatcher schedules delete ID`), or declare it under another id."
        )
    if older := answer.get("older"):
        lacks = answer["lacks"]
        raise refusal(f"The schedule {needing[lacks]!r}, which needs {lacks!r},", older)
    if gone := answer.get("would_retire"):
        raise Conflict(
            f"Starting would retire every declared schedule of the namespace "
            f"{store.settings.namespace!r}: {_some(gone)}. If this is a different app, give it its "
            "own DISPATCHER_NAMESPACE. If it is meant, pass --retire-all, or retire_all=True."
        )
    stamp, gone = answer.get("stamp"), list(answer.get("gone", ()))
    if stamp is None:
        return None
    for step, blobs in _steps(schedules, gone, store.settings.declared_audit_limit):
        if (await store.call("declare", step | {"stamp": stamp}, blobs)).answer.get("superseded"):
            return None
    return int(stamp)


def _steps(
    schedules: Sequence[PreparedSchedule], gone: Sequence[str], audit_limit: int
) -> Iterator[tuple[dict[str, Any], Blobs]]:
    for batch in in_batches(schedules, attrgetter("arguments"), _DECLARE_BATCH):
        blobs = Blobs()
        yield {"put": [_spec(schedule, audit_limit, blobs) for schedule in batch]}, blobs
    for first in range(0, len(gone), _DECLARE_BATCH):
        yield {"retire": gone[first : first + _DECLARE_BATCH]}, Blobs()


async def read(store: Store, *, declared: bool = False, **selection: object) -> list[ScheduleInfo]:
    """All that the app declares, or see read_schedules.lua for the other ways to select."""
    if declared:
        batches = scan_ids(store, "declared")
        return [each async for ids in batches for each in await read(store, ids=ids)]
    described = []
    while True:
        answer, attached = await store.call("read_schedules", selection)
        for i, found in enumerate(answer["schedules"]):
            described.append(_describe(found, answer["now"], *attached[3 * i : 3 * i + 3]))
        if not answer["unread"]:
            return described
        selection = {"ids": answer["unread"]}


async def scan_ids(store: Store, among: Literal["declared", "broken"]) -> AsyncIterator[list[str]]:
    request, seen = {"among": among, "cursor": "0", "about": _READ_BATCH}, set[str]()
    while True:
        answer = (await store.call("scan_schedules", request)).answer
        if ids := [id for id in answer["ids"] if id not in seen]:
            seen.update(ids)
            yield ids
        if answer["cursor"] == "0":
            return
        request["cursor"] = answer["cursor"]


def is_active(state: dict[str, Any]) -> bool:
    stopped = state.get("paused_at") or state.get("retired_at") or state.get("deleted")
    return not stopped and state["iteration"] < state.get("max_repeats", float("inf"))


def unknown_kind(state: dict[str, Any]) -> str | None:
    """Why this release leaves the schedule alone, if a later one has made it."""
    if "kind" not in state or state["kind"] in get_args(Kind):
        return None
    return f"release {VERSION} does not know its kind, {state['kind']!r}. Upgrade this process"


def _some(ids: list[str]) -> str:
    more = f" and {len(ids) - _IDS_SHOWN} more" if len(ids) > _IDS_SHOWN else ""
    return ", ".join(map(repr, sorted(ids)[:_IDS_SHOWN])) + more


def _needs(schedule: PreparedSchedule) -> str | None:
    """An ability of the earliest release that gets all of the schedule right."""
    definition = schedule.definition
    if definition.watch:
        return "watches"
    if definition.budget:
        return "budgets"
    if definition.cadence and definition.cadence.policy == "economical":
        return "economical"
    return None


def _spec(schedule: PreparedSchedule, audit_limit: int, blobs: Blobs) -> dict[str, Any]:
    definition, cadence = schedule.definition, schedule.definition.cadence
    # Leaving defaults out keeps the digest the same when a release adds an option.
    stored = definition.model_dump_json(exclude={"args"}, exclude_defaults=True).encode()
    # orjson would refuse integers beyond 64 bits, which arguments may hold.
    arguments = json.dumps(definition.args, sort_keys=True, separators=(",", ":")).encode()
    settings = {
        "timezone": definition.timezone,
        "cadence": cadence and cadence.model_dump(mode="json"),
    }
    idle_delays = cadence.idle_delays_ms() if cadence else None
    jitter = min(definition.jitter_ms, definition.period_ms or 36_525 * DAY)
    watch = {
        "task": definition.watch,
        "every": definition.watch_every_ms,
        "brief": orjson.dumps({"timezone": definition.timezone}).decode(),
    }
    covered = {"budgets": [f"schedule:{definition.id}"]} if definition.budget else {}
    spec = {
        "id": definition.id,
        "digest": hashlib.blake2b(stored + arguments, digest_size=12).hexdigest(),
        "task": definition.task,
        "kind": definition.kind,
        "grid": definition.kind in GRID_KINDS or None,
        "overlap": definition.overlap,
        "max_repeats": definition.max_repeats,
        "period": definition.period_ms,
        "once_at": definition.once_at_ms,
        "after": definition.after_ms,
        "jitter": jitter or None,
        "jitter_seed": seed_of(definition.id) if jitter else None,
        "idle_delays": idle_delays,
        "cache_ttl": cadence and round(cadence.cache_ttl.total_seconds() * 1000),
        "brief": orjson.dumps(without_none(settings)).decode(),
        "watch": watch if definition.watch else None,
        "needs": _needs(schedule),
        "limit": schedule.fields.get("limit"),
        "fields": schedule.fields | covered or None,
        "budget": definition.budget and definition.budget.stored(),
        "audit_limit": audit_limit,
        "definition": blobs.add(stored),
        "args": blobs.add(schedule.arguments),
    }
    return without_none(spec)


def _describe(
    found: dict[str, Any],
    now: int,
    stored_state: bytes | None,
    stored: bytes | None,
    args: bytes | None,
) -> ScheduleInfo:
    state, error = read_json(stored_state), found.get("broken")
    error = error or unknown_kind(state)
    try:
        definition = ScheduleDefinition(**read_json(stored), args=read_json(args))
    except (ValueError, TypeError):
        definition, error = None, error or "its stored definition cannot be read"
    if not all(isinstance(state.get(name), int) for name in _STATE_NUMBERS):
        state, error = {"iteration": 0}, error or "its stored state cannot be read"
    next_time, next_reason = None, None
    if definition and not error and is_active(state):
        next_time, next_reason = _next_fire(state, definition)
    described = ScheduleInfo(
        id=found["id"],
        task=state.get("task", "?"),
        status="broken" if error else _status(state, next_time),
        definition=definition,
        declared=bool(state.get("declared")),
        paused="paused_at" in state,
        iteration=state["iteration"],
        in_flight=state.get("flying", 0),
        registered_at=optional_time(state.get("registered_at")),
        next_fire_time=optional_time(next_time),
        next_reason=next_reason,
        wait_reason=found.get("wait_reason"),
        current_run_id=state.get("current"),
        last_run_id=state.get("last_run"),
        last_status=state.get("last_status"),
        last_started_at=optional_time(state.get("last_started_at")),
        last_ended_at=optional_time(state.get("last_ended_at")),
        last_success_at=optional_time(state.get("last_success_at")),
        consecutive_idle=state.get("idle_streak", 0),
        tracked_runs=list(state.get("tracked", ())),
        next_keeps_warm=bool(state.get("keeps_warm")) and next_time == state.get("next_at", 0),
        last_call_at=optional_time(state.get("pace", {}).get("called_at")),
        watch=_watch(state) if "watch" in state else None,
        reminders=[
            Reminder(at=to_datetime(each["at"]), reason=each["reason"])
            for each in found.get("reminders", ())
        ],
        warning=SPENT if _is_moved_in_vain(state) else definition and definition.warning(),
        error=error,
        redacted=found.get("redact", []),
        missed=_missed(state["missed"]) if "missed" in state else None,
        backfill=_backfill(found["backfill"]) if "backfill" in found else None,
        history_from=optional_time(found.get("history_from")),
    )
    is_late = overdue_seconds(described, to_datetime(now)) > LATE_SECONDS
    return described.model_copy(update={"late": True}) if is_late else described


def _missed(stored: dict[str, int]) -> MissedSlots:
    times = {name: to_datetime(stored[name]) for name in ("at", "first", "last")}
    return MissedSlots(count=stored["count"], **times)


def _backfill(found: dict[str, Any]) -> BackfillInfo:
    slots = {name: optional_time(found.get(name)) for name in ("next_slot", "last_slot")}
    return BackfillInfo(**found | slots)


def _watch(state: dict[str, Any]) -> WatchInfo:
    look = state.get("look") or {}
    return WatchInfo(
        task=state["watch"]["task"],
        every_seconds=state["watch"]["every"] / SECOND,
        looked_at=optional_time(look.get("looked_at")),
        changed_at=optional_time(look.get("changed_at")),
        next_look_at=optional_time(look.get("due")),
        failures=look.get("failures", 0),
        error=look.get("error"),
    )


def _is_moved_in_vain(state: dict[str, Any]) -> bool:
    """Whether a one-time schedule has been given another time since it fired."""
    has_fired = state.get("kind") == "once" and state.get("fired") and "once_at" in state
    return bool(has_fired) and state["once_at"] > state.get("next_slot", state["once_at"])


def _next_fire(
    state: dict[str, Any], definition: ScheduleDefinition
) -> tuple[int | None, str | None]:
    slot = None
    if definition.kind in GRID_KINDS:
        # No leader has planned a schedule that was only just stored or resumed.
        with contextlib.suppress(ValueError):  # its zone may be unknown on this host
            series = slots_for(definition, state["not_before"])
            slot = state.get("upcoming") or series.after(state["position"])
    candidates = [
        (slot, None),
        (state.get("next_slot") if "next_at" in state else None, state.get("next_reason")),
        (state.get("followup_at"), f"follow-up: {state.get('followup_reason')}"),
        (state.get("wake_at"), "woken"),
        (state.get("remind_at"), "a reminder"),
    ]
    known = [candidate for candidate in candidates if candidate[0] is not None]
    return min(known, key=lambda candidate: candidate[0] or 0, default=(None, None))


def _status(state: dict[str, Any], next_time: int | None) -> ScheduleStatus:
    if "retired_at" in state:
        return "retired"
    if "paused_at" in state:
        return "paused"
    spent = state.get("kind") == "once" and state.get("fired") and next_time is None
    return "finished" if spent or not is_active(state) else "active"
