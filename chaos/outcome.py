"""What Redis holds at the end. Runs are read straight from the stored format, for speed."""

from dataclasses import dataclass, field
from typing import Any

import orjson

from chaos.backends import PREFIX
from chaos.history import Event
from chaos.workload import Echo, Note
from dispatcher import Dispatcher


@dataclass
class Outcome:
    status: dict[str, str] = field(default_factory=dict)
    """By id, for each run that has ended."""
    reports: dict[str, Event] = field(default_factory=dict)
    """By id: the `value` or the `error`."""
    counters: dict[str, int] = field(default_factory=dict)
    audit: list[Event] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    echoes: list[str] = field(default_factory=list)
    leftovers: list[str] = field(default_factory=list)
    """Signs of work in progress, of which an idle namespace should have none."""


async def read_outcome(app: Dispatcher, redis: Any) -> Outcome:
    outcome = Outcome()
    for status in ("succeeded", "failed", "cancelled", "lost"):
        ids = redis.zrange(f"{PREFIX}ended:{status}", 0, -1)
        outcome.leftovers += [
            f"{id} has two endings" for id in ids if id.decode() in outcome.status
        ]
        outcome.status |= dict.fromkeys(map(bytes.decode, ids), status)
    for id, report in redis.hgetall(PREFIX + "results").items():
        outcome.reports[id.decode()] = orjson.loads(report)
    for id in map(bytes.decode, redis.hkeys(PREFIX + "runs")):
        if id not in outcome.status:
            outcome.leftovers.append(f"the unfinished run {id}")
    for pattern in ("dispatch:*", "held:*", "running", "lanes", "lane:*", "lines", "reclaiming"):
        outcome.leftovers += [f"the key {key.decode()}" for key in redis.keys(PREFIX + pattern)]
    outcome.counters = (await app.status()).counters
    outcome.audit = [orjson.loads(fields[b"event"]) for _, fields in redis.xrange(PREFIX + "audit")]
    outcome.notes = [note.label for note in await app.get_artifacts(Note)]
    outcome.echoes = [echo.label for echo in await app.get_artifacts(Echo)]
    return outcome
