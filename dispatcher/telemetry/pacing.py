"""Counts the wakes that this process arms, and the tokens that its attempts use."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence

from dispatcher.context.attempt import Attempt
from dispatcher.model.schedule import ScheduleDefinition
from dispatcher.money.ledger import Call
from dispatcher.money.store import USAGE
from dispatcher.store.events import Event
from dispatcher.telemetry.families import Families

# Ids made at run time have no bound, so they share one label.
RUN_TIME = "(run-time)"
_ZONES = ("warm", "costly", "cold")
_MAX_MODELS = 50


class PacingFigures:
    def __init__(self, declared: Mapping[str, ScheduleDefinition]) -> None:
        self._declared = frozenset(declared)
        loops = [id for id, definition in declared.items() if definition.cadence]
        self._wakes = Counter[tuple[str, ...]](
            {(id, zone): 0 for id in (*loops, RUN_TIME) for zone in _ZONES}
        )
        self._tokens = Counter[tuple[str, ...]]()
        self._calls = Counter[tuple[str, ...]]()
        self._models: set[str] = set()
        self._lock = threading.Lock()

    def record_event(self, event: Event) -> None:
        costly = event.get("costly")
        # A follow-up on another kind of schedule is placed against the cache only if it is costly.
        if event["event"] == "wakeup_scheduled" or (
            costly and event["event"] == "followup_scheduled"
        ):
            zone = "costly" if costly else "warm" if event.get("cache_warm") else "cold"
            id = event["schedule"] if event["schedule"] in self._declared else RUN_TIME
            with self._lock:
                self._wakes[id, zone] += 1

    def record_usage(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            for usage in (attempt.ending.writes or {}).get(USAGE, ()):
                with self._lock:
                    for call in usage.calls:
                        self._record_call(attempt.task.name, call)

    def add_to(self, families: Families) -> None:
        with self._lock:
            families.counter(
                "wakes",
                "Wakes armed, by where they fall against the prompt cache's lifetime.",
                self._wakes,
                ["schedule", "zone"],
            )
            families.counter(
                "model_tokens", "Tokens used, by kind.", self._tokens, ["task", "model", "kind"]
            )
            families.counter(
                "model_calls",
                "Model calls, by whether they read from the prompt cache.",
                self._calls,
                ["task", "model", "cache"],
            )

    def _record_call(self, task: str, call: Call) -> None:
        if len(self._models) < _MAX_MODELS:
            self._models.add(call.model)
        model, usage = call.model if call.model in self._models else "(others)", call.usage
        if usage is None:
            self._calls[task, model, "unknown"] += 1
            return
        self._calls[task, model, "hit" if usage.cache_read_tokens else "miss"] += 1
        self._tokens[task, model, "input"] += usage.input_tokens
        self._tokens[task, model, "cache_read"] += usage.cache_read_tokens
        self._tokens[task, model, "cache_write"] += usage.cache_write_tokens
        self._tokens[task, model, "output"] += usage.output_tokens
