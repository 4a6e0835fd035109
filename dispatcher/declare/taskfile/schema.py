"""The JSON Schema that editors use to complete and check a task file.

It describes the tidy spelling of a file. The reader forgives more (case, `one_time`) and checks
more (cron, zones, handlers), so `dispatcher check` has the last word.
"""

from collections.abc import Iterable
from typing import Any

from dispatcher.declare.taskfile.entries import KEYS, TRIGGER_KEYS, RearmOn, TaskType
from dispatcher.model.names import MAX_NAME_LENGTH
from dispatcher.model.schedule import MissedRunPolicy, Overlap

_DURATION = {"$ref": "#/definitions/duration"}
_TEXT = {"type": "string"}
_NAME = {"type": ["string", "number"], "minLength": 1, "maxLength": MAX_NAME_LENGTH}
_COUNT = {"type": "integer", "minimum": 1}
_CADENCE = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "policy": {"enum": ["ladder", "economical"]},
        "cache_ttl": _DURATION,
        "max_sleep": _DURATION,
        "delays": {"type": "object", "additionalProperties": _DURATION},
        "idle_ladder": {"type": "array", "items": _DURATION, "minItems": 1},
    },
}
_BUDGET = {
    "type": ["string", "object"],
    "additionalProperties": False,
    "required": ["per"],
    "properties": {"amount": {"type": "number"}, "tokens": _COUNT, "per": _DURATION},
}


def _one_of(choices: Iterable[str]) -> dict[str, Any]:
    return {"enum": [str(choice) for choice in choices]}


_PROPERTIES: dict[str, tuple[dict[str, Any], str]] = {
    "id": (_NAME, "The schedule's name. Its state is kept under it from deploy to deploy."),
    "type": (_one_of(TaskType), "The kind of trigger. It may be left out if its key is given."),
    "handler": (_NAME, "The name of the task to run."),
    "args": ({"type": "object"}, "The task's parameters, by name."),
    "rearm_on": (
        _one_of(RearmOn),
        "Count an interval from each run's end (completion, the default) or on a grid (dispatch).",
    ),
    "interval": (_DURATION, "The time between runs."),
    "every": (_DURATION, "A fixed rate: short for interval with rearm_on: dispatch."),
    "cron": (_TEXT, 'Five fields in quotes, such as "0 18 * * 1-5", or a name such as "@daily".'),
    "at": (_TEXT, 'The time of a daily run, such as "17:00".'),
    "run_at": (_TEXT, 'The instant of a one-time run, such as "2027-03-01T10:00:00Z".'),
    "cadence": (_CADENCE, "The policy of a self-paced schedule."),
    "after": (_DURATION, "Nothing fires until this long after first registration."),
    "max_repeats": (_COUNT, "The number of runs in total."),
    "timezone": (_TEXT, "A name such as Europe/Berlin. The default is the app's zone."),
    "jitter": (_DURATION, "Delay each run by up to this long, the same on every host."),
    "overlap": (_one_of(Overlap), "What to do with a slot while the last run is going (skip)."),
    "missed_run_policy": (_one_of(MissedRunPolicy), "What to do after an outage (run-once)."),
    "max_backfill": (_COUNT, "How many missed slots the backfill policy runs (10)."),
    "grace": (_DURATION, "How late a slot may start under the skip policy (60s)."),
    "watch": (_NAME, "A cheap task. The schedule is woken whenever its result changes."),
    "watch_every": (_DURATION, "How often the watch is run (30s)."),
    "budget": (_BUDGET, 'The most that its runs may spend: "5/1d", or "500000 tokens/1h".'),
}


def json_schema() -> dict[str, Any]:
    """The schema of a task file."""
    triggers: list[dict[str, Any]] = [
        {"required": [key], "properties": {"type": {"const": str(kind)}}}
        for key, kind in TRIGGER_KEYS.items()
    ]
    default_cadence = {
        "required": ["type"],
        "properties": {"type": {"const": str(TaskType.SELF_PACED)}},
        "not": {"anyOf": [{"required": [key]} for key in TRIGGER_KEYS]},
    }
    tasks = {"type": "array", "items": {"$ref": "#/definitions/task"}}
    document = {
        "type": "object",
        "required": ["tasks"],
        "properties": {"tasks": tasks, "$schema": _TEXT},
        "patternProperties": {"^x-": {"description": "Ignored: a place for YAML anchors."}},
        "additionalProperties": False,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Dispatcher task file",
        "oneOf": [document, tasks],
        "definitions": {
            "duration": {"type": ["string", "number"], "minimum": 0, "examples": ["90s", "1h30m"]},
            "task": {
                "type": "object",
                "required": ["id", "handler"],
                "properties": {
                    key: {"description": _PROPERTIES[key][1], **_PROPERTIES[key][0]} for key in KEYS
                },
                "additionalProperties": False,
                "oneOf": [*triggers, default_cadence],
            },
        },
    }
