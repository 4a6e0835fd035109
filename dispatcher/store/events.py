"""Audit events: from their stored form to dicts, and into the log."""

import logging
from typing import Any

from dispatcher.logs import log_event
from dispatcher.model.times import to_datetime

Event = dict[str, Any]

_TIMES = ("ts", "fire_time", "first", "last", "spent_until")
_LEVELS = {
    "run_lost": logging.ERROR,
    "run_corrupt": logging.ERROR,
    "schedule_broken": logging.ERROR,
    "watch_failed": logging.ERROR,
    "change_unanswered": logging.WARNING,
    "followup_enqueued": logging.DEBUG,
    "lease_lost": logging.WARNING,
    "slots_missed": logging.WARNING,
    "tracking_dropped": logging.WARNING,
    "schedule_created": logging.DEBUG,
}


def read_event(stored: Event) -> Event:
    event = {"ts": stored["ts"], "event": stored["event"], **dict(sorted(stored.items()))}
    for name in _TIMES:
        if isinstance(event.get(name), int):
            event[name] = to_datetime(event[name])
    if "active_dispatches" in event:
        event["active_dispatches"] = list(event["active_dispatches"])
    if "wakes" in event:
        event["wakes"] = [wake | {"at": to_datetime(wake["at"])} for wake in event["wakes"]]
    return event


def log_audit_event(event: Event) -> None:
    """An event can choose its own level with a `level` field."""
    fields = dict(event)
    name, level = fields.pop("event"), fields.pop("level", "")
    # An idle loop says nothing at the usual level, and at its start nobody knows that it is idle.
    if fields.get("consecutive_idle") or fields.get("self_paced") or fields.get("keep_warm"):
        level = "debug"
    chosen = logging.getLevelNamesMapping().get(level.upper())
    log_event(chosen or _LEVELS.get(name, logging.INFO), name, **fields)
