"""Recent history, read in bounded amounts whatever the size of the namespace."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import orjson

from dispatcher.model.times import to_datetime
from dispatcher.store.core import Store
from dispatcher.store.events import Event, read_event
from dispatcher.store.runs import optional_time, read_header, read_json

SAMPLES_PER_SPAN = 10


@dataclass(frozen=True, slots=True)
class Span:
    """The runs that ended in one stretch of time, as far as they are still on record."""

    start: datetime
    counts: dict[str, int]
    is_complete: bool
    """False if retention may have removed some of its successes."""
    median_delay_ms: int | None
    """From due to started, over an evenly spaced sample."""
    worst_delay_ms: int | None


@dataclass(frozen=True, slots=True)
class Requests:
    """What a schedule has been asked for, and has not started on yet."""

    wakes: int
    runs: int
    """Triggered, retried or backfilled."""
    wake: str | None = None
    """The reason of the oldest."""
    run_id: str | None = None
    """The first of the runs, unless it is behind one in flight."""


async def read_spans(store: Store, *, count: int, step_ms: int) -> list[Span]:
    """Oldest first. The last one is still under way."""
    request = {"spans": count, "step": step_ms, "samples": SAMPLES_PER_SPAN}
    answer, attached = await store.call("read_activity", request)
    samples = map(_start_delay, attached[::2], attached[1::2])
    spans = []
    for span in answer["spans"]:
        delays = [ms for ms in itertools.islice(samples, span["sampled"]) if ms is not None]
        spans.append(
            Span(
                start=to_datetime(span["start"]),
                counts=span["counts"],
                is_complete=span["start"] > answer["complete_from"],
                median_delay_ms=statistics.median_high(delays) if delays else None,
                worst_delay_ms=max(delays, default=None),
            )
        )
    return spans


async def read_timelines(store: Store, ids: Sequence[str], *, limit: int) -> list[list[Event]]:
    """Each schedule's newest events, oldest first. A dispatch gains `status` and `ended_at`."""
    answer, lines = await store.call("read_timelines", {"ids": ids, "limit": limit})
    events = (read_event(orjson.loads(line)) for line in lines)
    timelines = []
    for outcomes in answer["timelines"]:
        timeline = list(itertools.islice(events, len(outcomes)))
        for event, outcome in zip(timeline, outcomes, strict=True):
            if outcome:
                event["status"] = outcome["status"]
                event["ended_at"] = optional_time(outcome.get("ended_at"))
        timelines.append(timeline[::-1])
    return timelines


async def read_requests(store: Store, ids: Sequence[str]) -> list[Requests]:
    answer = (await store.call("read_requests", {"ids": ids})).answer
    return [Requests(**each) for each in answer["requests"]]


def _start_delay(header: bytes | None, result: bytes | None) -> int | None:
    due, started_at = read_header(header).due, read_json(result).get("started_at")
    return max(0, int(started_at - due)) if due and started_at is not None else None
