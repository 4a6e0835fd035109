"""The runs that an attempt enqueues, which start if it succeeds."""

from collections.abc import Sequence
from typing import Any

from dispatcher.context.attempt import Attempt, Effect
from dispatcher.errors import TooLarge
from dispatcher.store.core import Blobs
from dispatcher.store.endings import Ending, WriteKind
from dispatcher.store.runs import NewRun, RunGroup, group_runs, pack_groups


def _pack(groups: list[RunGroup], blobs: Blobs) -> dict[str, Any]:
    return {"items": pack_groups(groups, blobs)}


CHILDREN = WriteKind("children", _pack)


def write_children(ending: Ending, runs: Sequence[NewRun]) -> None:
    ending.write(CHILDREN, group_runs(runs), len(runs))


class Children(Effect):
    def __init__(self) -> None:
        self._runs: list[NewRun] = []

    def add(self, attempt: Attempt, run: NewRun) -> str:
        most = attempt.runtime.settings.max_children
        if len(self._runs) >= most:
            raise TooLarge(
                f"A run may enqueue {most:,} children. Let each child start a share of the work, "
                "use task.enqueue_many, or raise DISPATCHER_MAX_CHILDREN."
            )
        attempt.count_output(len(run.arguments))
        self._runs.append(run._replace(spec=run.spec | {"parent": attempt.id}))
        return run.id

    def contribute(self, attempt: Attempt, ending: Ending) -> None:
        if ending.outcome == "succeeded":
            write_children(ending, self._runs)
