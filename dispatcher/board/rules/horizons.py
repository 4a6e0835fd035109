"""Whether an agent's inputs are kept for as long as it needs them."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from pydantic import BaseModel

from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.board.rules.records import Retention
from dispatcher.board.rules.subscriptions import Subscription
from dispatcher.model.durations import DAY, format_millis, to_millis
from dispatcher.model.schedule import ScheduleDefinition
from dispatcher.model.slots import first_slots

_SLOTS_LOOKED_AT = 60
_A_NEW_YEAR = 1_893_456_000_000


def trimmed_too_soon(
    agent: AgentDefinition,
    schedule: ScheduleDefinition | None,
    retention: Mapping[type[BaseModel], Retention],
) -> Iterator[str]:
    for subscription in agent.subscriptions:
        needed, because = max(_horizons(subscription, schedule), default=(0, ""))
        for model in subscription.models:
            if (kept := retention.get(model, Retention()).age) < needed:
                name = model.__name__
                yield (
                    f"Agent {agent.name!r} {because} {format_millis(needed)}, but each {name} is "
                    f"kept for {format_millis(kept)}, so it will miss some. Add "
                    f'app.retain({name}, age="{needed // DAY + 2}d").'
                )


def _horizons(
    subscription: Subscription, schedule: ScheduleDefinition | None
) -> Iterator[tuple[int, str]]:
    for kind, gathering in ("a join", subscription.join), ("a batch", subscription.batch):
        if gathering and gathering.timeout is not None:
            yield to_millis(gathering.timeout, name="timeout"), f"waits in {kind} for up to"
    if subscription.within_ms:
        yield subscription.within_ms, "reads the last"
    elif schedule:
        yield _longest_gap(schedule), "sleeps for up to"


def _longest_gap(schedule: ScheduleDefinition) -> int:
    if schedule.cadence:
        return max(schedule.cadence.idle_delays_ms())
    slots = first_slots(schedule, _A_NEW_YEAR, _SLOTS_LOOKED_AT)
    return max((later - earlier for earlier, later in pairwise(slots)), default=0)
