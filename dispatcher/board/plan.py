"""What an agent's builder has been told, and the checks that need all of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dispatcher.board.rules.agents import (
    AgentDefinition,
    check_on_timer,
    check_positions,
    check_reactive,
)
from dispatcher.board.rules.artifacts import EXTERNAL
from dispatcher.board.rules.subscriptions import Subscription
from dispatcher.model.names import check_name
from dispatcher.model.schedule import Overlap, ScheduleDefinition, ScheduleOptions, define_schedule
from dispatcher.model.tasks import TaskOptions

_ONE_AT_A_TIME = 'since="last_run" hands each artifact to one run, so it refuses overlap="allow"'


class AgentPlan:
    def __init__(self, name: str, task_options: TaskOptions, timezone: str) -> None:
        self.name = check_name(name, kind="agent name")
        if name == EXTERNAL:
            raise ValueError(
                f"{name!r} is the producer of what no run published; pick another name"
            )
        self.definition = AgentDefinition(name)
        self.task_options = task_options.copy()
        self.schedule: ScheduleOptions | None = None
        self.handler: Callable[..., Any] | None = None
        self.model: object = None
        self.compiled = False
        self._timezone = timezone

    def settle(self) -> tuple[TaskOptions, ScheduleDefinition | None]:
        """Check what only the whole declaration can show; give the task's options and schedule."""
        agent, options = self.definition, self.task_options.copy()
        with self.changing():
            if agent.scheduled and not agent.outputs:
                raise ValueError("Scheduled agents must have .publishes()")
            if agent.tools and self.handler is not None:
                raise ValueError(".tools() are for a model to call, but a handler runs this agent")
            if self.schedule is None:
                check_reactive(agent.subscriptions)
                return options, None
            check_positions(agent.subscriptions)
            schedule = self.schedule.copy()
            if (options.get("max_concurrency") or 1) > 1:
                if agent.tracked_types:
                    raise ValueError(f"{_ONE_AT_A_TIME}, which max_concurrency above 1 implies")
                schedule["overlap"] = schedule.get("overlap") or Overlap.ALLOW
            elif agent.tracked_types:
                # Also keeps a run that was enqueued or retried by hand from reading the same ones.
                options["max_concurrency"] = 1
        return options, self.define_schedule(schedule)

    def define_schedule(self, options: ScheduleOptions) -> ScheduleDefinition:
        return define_schedule(self.name, self.name, None, options, default_timezone=self._timezone)

    @contextmanager
    def changing(self) -> Iterator[None]:
        try:
            if self.compiled:
                raise ValueError("It cannot change once the app has started")
            yield
        except ValueError as error:
            raise ValueError(f"Agent {self.name!r}: {error}") from None


def check_on_schedule(subscription: Subscription, schedule: ScheduleDefinition) -> None:
    check_on_timer(subscription)
    if subscription.since == "last_run" and schedule.overlap is Overlap.ALLOW:
        raise ValueError(_ONE_AT_A_TIME)
