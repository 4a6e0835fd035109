"""Whether a schedule's watch can be run."""

from collections.abc import Iterable

from dispatcher.model.names import nearest
from dispatcher.model.payloads import dump_value
from dispatcher.model.schedule import ScheduleDefinition
from dispatcher.model.tasks import TaskDefinition


def check_watch(
    schedule: ScheduleDefinition, watch: TaskDefinition | None, names: Iterable[str]
) -> None:
    """`watch` is the task that the schedule names, if there is one among `names`."""
    if watch is None:
        hint = nearest(str(schedule.watch), names) or " Give the name of an @app.task."
        raise ValueError(f"watch: there is no task {schedule.watch!r}.{hint}")
    if schedule.task in watch.names:
        raise ValueError(
            "watch: that is the schedule's own task. Give a cheap one that only looks."
        )
    try:
        watch.signature.load(watch.signature.only_taken(dump_value(schedule.args)))
    except ValueError as error:
        raise ValueError(
            f"watch: it is run with those of the schedule's args that it takes. {error}"
        ) from None
