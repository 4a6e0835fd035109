"""What has been enqueued in a harness, by whatever way in."""

import contextlib
from collections.abc import Sequence
from typing import Any

from dispatcher.client.runs import MAX_PAGE, Runs
from dispatcher.client.task import Task
from dispatcher.context.attempt import Attempt
from dispatcher.errors import InvalidArguments
from dispatcher.model.header import Header
from dispatcher.model.names import nearest, shown
from dispatcher.runtime import Runtime
from dispatcher.store import background, runs

_Stored = tuple[Header, bytes]


class Enqueued:
    """A schedule's runs are left out, since those wait in the store ahead of their time."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._attempted: dict[str, _Stored] = {}
        """Kept here, as a long `advance` takes runs past their retention."""

    def remember(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            if attempt.header.schedule is None:
                self._attempted[attempt.id] = attempt.header, attempt.arguments

    def of(self, task: object) -> list[dict[str, Any]]:
        if isinstance(task, Task | str):
            return self._of_name(task.name if isinstance(task, Task) else task)
        if not hasattr(task, "module_path"):
            raise ValueError(f"enqueued takes a task or its name, but got {shown(task)}.")
        from dispatcher.django.declaring import calls_of

        return calls_of(self._runtime, task, self._of_name)

    def _of_name(self, name: str) -> list[dict[str, Any]]:
        known = self._runtime.find_task(name)
        names = known.names if known else (name,)
        found = {id: run for id, run in self._attempted.items() if run[0].task in names}
        for each in names:
            found |= background.blocking.run(self._read(each))
        # Or a test that nothing was enqueued would pass by its misspelling.
        if not (known or found) and (hint := nearest(name, self._runtime.tasks)):
            raise ValueError(f"There is no task {name!r}.{hint}")
        in_order = sorted(found, key=lambda id: (found[id][0].enqueued_at, id))
        return [self._load(*found[id]) for id in in_order]

    async def _read(self, task: str) -> dict[str, _Stored]:
        listing, ids, cursor = Runs(self._runtime), list[str](), None
        while True:
            page = await listing.list(task=task, limit=MAX_PAGE, cursor=cursor, max_bytes=0)
            ids += [run.id for run in page if run.schedule_id is None]
            if not (cursor := page.cursor):
                break
        found = {}
        while ids:
            answer, attached = await self._runtime.store.call("read_runs", {"ids": ids})
            for view, header, arguments in zip(
                answer["runs"], attached[::3], attached[1::3], strict=True
            ):
                found[view["id"]] = runs.read_header(header), arguments
            ids = ids[answer["read"] :]
        return found

    def _load(self, header: Header, arguments: bytes) -> dict[str, Any]:
        if known := self._runtime.find_task(header.task):
            with contextlib.suppress(InvalidArguments):
                return known.signature.load_run(arguments, header)
        return runs.read_json(arguments)
