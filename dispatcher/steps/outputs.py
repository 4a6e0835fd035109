"""The children and artifacts that are waiting for a commit."""

import orjson

from dispatcher.board.access import BoardAccess
from dispatcher.board.store.drafts import ARTIFACTS, BYTES_OF_AN_ENVELOPE, Draft
from dispatcher.context.attempt import Attempt, check_output
from dispatcher.context.children import Children, check_children, write_children
from dispatcher.steps.record import Identity
from dispatcher.store.endings import Ending
from dispatcher.store.runs import NewRun


class Outputs:
    __slots__ = ("_drafts", "_marks", "_runs", "size")

    def __init__(self) -> None:
        self.size = 0
        self._runs: list[NewRun] = []
        self._drafts: list[Draft] = []
        self._marks: dict[tuple[str, str], tuple[Identity, list[str]]] = {}

    def add(self, attempt: Attempt, item: NewRun | Draft, size: int) -> None:
        check_output(attempt.runtime.settings, self.size + size)
        if isinstance(item, NewRun):
            check_children(attempt.runtime.settings, len(self._runs) + 1)
            self._runs.append(item)
        else:
            self._drafts.append(item)
        self.size += size

    def mark(self, identity: Identity, id: str) -> None:
        """Note an effect outside steps, which a replay is going to make again."""
        self._marks.setdefault((identity.kind, identity.name), (identity, []))[1].append(id)

    @property
    def has_marks(self) -> bool:
        return bool(self._marks)

    def marks(self) -> dict[str, bytes]:
        return {first.field: orjson.dumps(ids) for first, ids in self._marks.values()}

    def write(self, ending: Ending) -> None:
        if self._runs:
            write_children(ending, self._runs)
        if self._drafts:
            ending.write(ARTIFACTS, self._drafts)


def take_earlier(attempt: Attempt) -> list[tuple[str, str, NewRun | Draft, int]]:
    """What the handler made before its first step or wait: kinds, names, items and sizes."""
    taken: list[tuple[str, str, NewRun | Draft, int]] = []
    if children := attempt.effects.pop(Children, None):
        taken += [("enqueue", run.spec["task"], run, len(run.arguments)) for run in children.runs]
    if board := attempt.effects.get(BoardAccess):
        for draft in board.drafts:
            type_name = draft[0].partition("\t")[0]
            taken.append(("publish", type_name, draft, len(draft[-1]) + BYTES_OF_AN_ENVELOPE))
        board.drafts = []
    return taken
