"""The runs that an attempt enqueues, which start if it succeeds."""

from collections.abc import Sequence
from typing import Any

from dispatcher.context.attempt import Attempt, Effect
from dispatcher.errors import TooLarge
from dispatcher.settings import Settings
from dispatcher.store import fleet
from dispatcher.store.core import Blobs
from dispatcher.store.endings import Ending, WriteKind
from dispatcher.store.runs import NewRun, RunGroup, group_runs, pack_groups


def _pack(groups: list[RunGroup], blobs: Blobs) -> dict[str, Any]:
    return {"items": pack_groups(groups, blobs)}


CHILDREN = WriteKind("children", _pack)


def write_children(ending: Ending, runs: Sequence[NewRun]) -> None:
    ending.write(CHILDREN, group_runs(runs), len(runs))


def check_children(settings: Settings, count: int) -> None:
    if count > settings.max_children:
        raise TooLarge(
            f"A run may enqueue {settings.max_children:,} children. Let each child start a share "
            "of the work, use task.enqueue_many, or raise DISPATCHER_MAX_CHILDREN."
        )


def add_child(attempt: Attempt, run: NewRun) -> str:
    run = run._replace(spec=run.spec | {"parent": attempt.id})
    if attempt.journal is not None:
        return attempt.journal.add("enqueue", run.spec["task"], run, len(run.arguments))
    children = attempt.effect(Children)
    check_children(attempt.runtime.settings, len(children.runs) + 1)
    attempt.count_output(len(run.arguments))
    children.runs.append(run)
    return run.id


async def check_fleet(attempt: Attempt) -> None:
    """Refuses children whose options an earlier release would get wrong."""
    specs = (run.spec for run in attempt.effect(Children).runs)
    await fleet.require_for(attempt.runtime.store, specs)


class Children(Effect):
    def __init__(self) -> None:
        self.runs: list[NewRun] = []

    def contribute(self, attempt: Attempt, ending: Ending) -> None:
        if ending.outcome == "succeeded":
            write_children(ending, self.runs)
