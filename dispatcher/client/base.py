"""What `Client` and `Dispatcher` share: a store, and the calls on runs and schedules."""

from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Any, Self, Unpack

from dispatcher.client.contracts import Contracts
from dispatcher.client.runs import Run, Runs
from dispatcher.client.schedules import Schedules
from dispatcher.client.task import Task
from dispatcher.client.writer import Writer
from dispatcher.model.names import check_name
from dispatcher.model.records import Status
from dispatcher.model.tasks import EnqueueOptions, check_integer, read_enqueue_options, read_instant
from dispatcher.model.times import zone_name
from dispatcher.settings import SettingOptions, load_settings
from dispatcher.store import overview
from dispatcher.store.core import Store


class BaseClient:
    def __init__(
        self,
        url: str | None = None,
        *,
        namespace: str | None = None,
        timezone: str | tzinfo = "UTC",
        **settings: Unpack[SettingOptions],
    ) -> None:
        self._settings = load_settings(url=url, namespace=namespace, **settings)
        self._timezone = zone_name(timezone)
        self._tasks: dict[str, Task[..., Any]] = {}
        self._contracts = Contracts()
        self._writer = Writer(Store(self._settings), self._timezone)
        self._hooks = self._writer.hooks
        self.runs = Runs(self._writer, self._find_task)
        self.schedules = Schedules(self._writer, self._timezone, self._prepare, self._find_task)

    @property
    def namespace(self) -> str:
        return self._settings.namespace

    async def enqueue(
        self, task: str, args: Mapping[str, Any] | None = None, **options: Unpack[EnqueueOptions]
    ) -> Run[Any]:
        """Start a run of the task of that name."""
        arguments = {} if args is None else args
        if known := self._find_task(check_name(task, kind="task name")):
            return await known.options(**options)._enqueue(arguments)
        spec = read_enqueue_options(options, self._timezone) | {"task": task}
        payload = await self._contracts.dump(self._store, task, arguments)
        id, duplicate = await self._writer.enqueue(self._writer.new_run(spec, payload))
        return Run(self._writer, id, duplicate=duplicate)

    async def wake(self, schedule: str, *, reason: str = "woken by hand") -> None:
        """Have the schedule run now, or once more after the run that is in flight."""
        await self.schedules._wake(schedule, reason)

    async def audit(
        self,
        schedule: str | None = None,
        *,
        event: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        limit: int | None = None,
    ) -> list[dict[str, Any]]:
        """Decisions about one schedule or all, oldest first. `limit` keeps the newest."""
        return await overview.read_audit(
            self._store,
            schedule=None if schedule is None else check_name(schedule, kind="schedule id"),
            name=event,
            since=None if since is None else read_instant(since, "since", self._timezone),
            until=None if until is None else read_instant(until, "until", self._timezone),
            limit=None if limit is None else check_integer(limit, "limit", 1, 10**9),
        )

    async def status(self) -> Status:
        """The leader, the workers and the queues, as of one instant."""
        return await overview.read_status(self._store)

    async def aclose(self) -> None:
        """Close the connections. Using the object again opens new ones."""
        await self._writer.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    @property
    def _store(self) -> Store:
        return self._writer.store

    def _find_task(self, name: str) -> Task[..., Any] | None:
        return self._tasks.get(name)

    async def _prepare(self, task: str, arguments: Mapping[str, Any]) -> tuple[bytes, str | None]:
        """Checked arguments as JSON, and their value of the task's concurrency key if known."""
        if known := self._find_task(check_name(task, kind="task name")):
            return known._prepare(arguments)
        return await self._contracts.dump(self._store, task, arguments), None
