"""Reading the state of a whole namespace, and its audit."""

import logging
from typing import Any

from dispatcher.logs import log_event
from dispatcher.model.records import (
    ClockStep,
    PauseInfo,
    QueueInfo,
    SchedulerInfo,
    Status,
    WorkerInfo,
)
from dispatcher.model.times import to_datetime
from dispatcher.store.core import Store
from dispatcher.store.events import Event, read_event
from dispatcher.store.places import is_line, read_places
from dispatcher.store.runs import optional_time, read_json

_AUDIT_PAGE = 1000
_LANES_SURVEYED_AT_ONCE = 50


async def read_status(store: Store, *, patience: float | None = None) -> Status:
    answer = (await store.call("overview", patience=patience)).answer
    workers = sorted(map(_worker, answer["workers"]), key=lambda worker: worker.name)
    places = await read_places(store, answer)
    parked = set(answer["parked"])
    await _survey(store, [row for row in places if row.get("keyed") or row["name"] in parked])
    queues = _queues(places, answer["now"])
    leader, planning = answer["leader"], answer.get("agenda_due_at")
    return Status(
        now=to_datetime(answer["now"]),
        namespace=store.settings.namespace,
        leader=leader["holder"] if leader["live"] else None,
        term=leader["term"],
        schedulers=_schedulers(answer["schedulers"], leader),
        workers=workers,
        queues=queues,
        pauses=_pauses(answer["pauses"]),
        runs={
            "waiting": sum(queue.waiting for queue in queues),
            "running": sum(worker.running for worker in workers),
            **dict(sorted(answer["ended"].items(), reverse=True)),
        },
        retrying=answer["retrying"],
        waits=_counts(answer["waits"]),
        counters=_counts(answer["counters"]),
        schedules=answer["schedules"],
        broken_schedules=answer["broken"],
        planning_due_at=optional_time(planning and int(planning)),
        clock_step=_clock_step(answer["clock_step"]) if "clock_step" in answer else None,
    )


async def read_audit(
    store: Store,
    *,
    schedule: str | None,
    name: str | None,
    since: int | None,
    until: int | None,
    limit: int | None,
) -> list[Event]:
    """The newest `limit` events that match, oldest first."""
    found: list[Event] = []
    before = None
    while True:
        request = {"schedule": schedule, "before": before, "limit": _AUDIT_PAGE}
        answer, lines = await store.call("read_audit", request)
        for event in map(read_json, lines):
            if not (isinstance(event.get("ts"), int) and "event" in event):
                log_event(logging.WARNING, "audit_event_corrupt")
                continue
            if len(found) == limit or (since is not None and event["ts"] < since):
                return found[::-1]
            if name in (None, event["event"]) and (until is None or event["ts"] <= until):
                found.append(read_event(event))
        if len(lines) < _AUDIT_PAGE:
            return found[::-1]
        before = answer["oldest"]


async def _survey(store: Store, lanes: list[dict[str, Any]]) -> None:
    """Adds to their rows what survey_lanes.lua finds."""
    for first in range(0, len(lanes), _LANES_SURVEYED_AT_ONCE):
        rows = lanes[first : first + _LANES_SURVEYED_AT_ONCE]
        reply = await store.call("survey_lanes", {"lanes": [row["name"] for row in rows]})
        for row, seen in zip(rows, reply.answer["lanes"], strict=True):
            row |= seen | {"due": min(row["waiting"], max(row["due"], row["ready"], seen["due"]))}


def _counts(stored: list[str]) -> dict[str, int]:
    flat = list(stored)
    return dict(zip(flat[::2], map(int, flat[1::2]), strict=True))


def _pauses(stored: list[str]) -> list[PauseInfo]:
    records = filter(None, (read_json(each.encode()) for each in stored))
    pauses = (PauseInfo(**each | {"since": to_datetime(each["since"])}) for each in records)
    return sorted(pauses, key=PauseInfo.describe)


def _clock_step(stored: dict[str, int]) -> ClockStep:
    at, reached = to_datetime(stored["at"]), to_datetime(stored["reached"])
    return ClockStep(at=at, by_seconds=stored["by"] / 1000, reached=reached)


def _schedulers(stored: list[dict[str, Any]], leader: dict[str, Any]) -> list[SchedulerInfo]:
    schedulers = {each["name"]: SchedulerInfo(**each) for each in stored}
    if leader["live"]:  # One of release 0.1 is seen only while it leads.
        schedulers.setdefault(leader["holder"], SchedulerInfo(name=leader["holder"]))
    return [schedulers[name] for name in sorted(schedulers)]


def _worker(stored: dict[str, Any]) -> WorkerInfo:
    times = {name: to_datetime(stored[name]) for name in ("started_at", "renewed_at")}
    return WorkerInfo(**stored | times)


def _queues(rows: list[dict[str, Any]], now: int) -> list[QueueInfo]:
    """A row is a lane or a line."""
    grouped: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in rows:
        grouped.setdefault((row["queue"], row["task"]), []).append(row)
    return [
        QueueInfo(
            queue=queue,
            task=task,
            waiting=sum(row["waiting"] for row in group),
            due=sum(row["due"] for row in group),
            ready=sum(row["ready"] for row in group),
            paused=any(row["paused"] for row in group),
            next_due_at=optional_time(
                min((row["next_due"] for row in group if "next_due" in row), default=None)
            ),
            oldest_due_at=optional_time(_oldest_due(group, now)),
            waiting_in_line=sum(row["waiting"] for row in group if is_line(row)),
            unmet_needs=sorted({row["unmet_need"] for row in group if "unmet_need" in row}),
            has_worker=all(row["has_worker"] for row in group),
        )
        for (queue, task), group in sorted(grouped.items())
    ]


def _oldest_due(rows: list[dict[str, Any]], now: int) -> int | None:
    heads = (row[name] for row in rows for name in ("next_due", "oldest_due") if name in row)
    return min((head for head in heads if head <= now), default=None)
