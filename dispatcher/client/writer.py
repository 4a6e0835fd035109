"""The one place through which an app's tasks, runs and schedules reach their store."""

from collections.abc import Mapping
from typing import Any

import orjson

from dispatcher.client.notices import Notices
from dispatcher.hooks import Hooks
from dispatcher.model.board.catalog import Catalog
from dispatcher.model.ids import new_id
from dispatcher.model.payloads import check_size
from dispatcher.store import runs
from dispatcher.store.core import Store
from dispatcher.store.runs import NewRun


class Writer:
    """`store` can be replaced, as the test harness and `dispatcher dev` do."""

    def __init__(self, store: Store, timezone: str) -> None:
        self.store = store
        self.timezone = timezone
        self.hooks = Hooks()
        self.notices = Notices()
        self.catalog = Catalog()

    def new_run(
        self, spec: dict[str, Any], arguments: bytes, inherited: Mapping[str, Any] | None = None
    ) -> NewRun:
        limit = self.store.settings.max_payload_bytes
        if len(arguments) > limit:
            check_size(arguments, limit, f"The arguments of task {spec['task']!r}")
        if (inherited or self.hooks.carriers) and (
            meta := {**(inherited or {}), **self.hooks.carried("enqueue", spec["task"])}
        ):
            spec = spec | {"meta": orjson.dumps(meta).decode()}
        return NewRun(new_id(), spec, arguments)

    async def enqueue(self, run: NewRun) -> tuple[str, bool]:
        """The id of the run, and whether it is an earlier one with the same key."""
        holder = await runs.enqueue_one(self.store, run)
        return holder or run.id, holder is not None

    async def aclose(self) -> None:
        await self.notices.aclose()
        await self.store.aclose()
