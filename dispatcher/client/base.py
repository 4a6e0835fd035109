"""The core's part of `Client` and `Dispatcher`: the calls on runs and schedules."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Self, TypeVar, Unpack

from dispatcher.client.runs import Run, Runs
from dispatcher.client.schedules import Schedules, wake
from dispatcher.client.task import Template, at_index, check_many
from dispatcher.client.unawaited import must_be_awaited
from dispatcher.errors import InvalidArguments
from dispatcher.model import shapes
from dispatcher.model.durations import Duration
from dispatcher.model.names import accepts, check_name, shown
from dispatcher.model.options import (
    EnqueueOptions,
    check_integer,
    read_enqueue_options,
    read_instant,
)
from dispatcher.model.payloads import dump_arguments
from dispatcher.model.records import Status
from dispatcher.runtime import HasRuntime, Runtime
from dispatcher.store import overview, runs

EnqueueHook = TypeVar("EnqueueHook", bound=Callable[[str, dict[str, str]], object])


class BaseClient(HasRuntime):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.runs = Runs(runtime)
        self.schedules = Schedules(runtime)

    @property
    def namespace(self) -> str:
        return self._runtime.settings.namespace

    @must_be_awaited("app.blocking.enqueue or BlockingClient.enqueue")
    async def enqueue(
        self, task: str, args: Mapping[str, Any] | None = None, **options: Unpack[EnqueueOptions]
    ) -> Run[Any]:
        """Start a run of the task of that name."""
        runtime, arguments = self._runtime, {} if args is None else args
        if known := runtime.find_task(check_name(task, kind="task name")):
            return await Template(runtime, known, options).enqueue(arguments)
        spec = self._spec_by_name(task, options)
        payload, fields = await runtime.contracts.dump(runtime.store, task, arguments)
        id, duplicate = await runs.enqueue_one(
            runtime.store, runtime.new_run(spec | fields, payload)
        )
        return Run(runtime, id, duplicate=duplicate)

    @must_be_awaited("app.blocking.enqueue_many or BlockingClient.enqueue_many")
    async def enqueue_many(
        self, task: str, arguments: Iterable[Mapping[str, Any]], **options: Unpack[EnqueueOptions]
    ) -> list[Run[Any]]:
        """Start one run for each mapping of arguments. If any is refused, none is started."""
        runtime, store = self._runtime, self._runtime.store
        if known := runtime.find_task(check_name(task, kind="task name")):
            return await Template(runtime, known, options).enqueue_many(arguments)
        spec = self._spec_by_name(task, options)
        check_many(spec, arguments)
        # That there is no contract is not remembered, so `dump` would ask again for each run.
        has_contract = await runtime.contracts.is_published(store, task)
        new: list[runs.NewRun] = []
        try:
            for each in arguments:
                if has_contract:
                    payload, fields = await runtime.contracts.dump(store, task, each)
                else:
                    payload, fields = dump_arguments(task, each), shapes.fields_for(task, each)
                new.append(runtime.new_run(spec | fields, payload))
        except InvalidArguments as error:
            raise at_index(error, len(new)) from None
        await runs.enqueue(store, new)
        return [Run(runtime, run.id) for run in new]

    def on_enqueue(self, hook: EnqueueHook) -> EnqueueHook:
        """Decorate a function of a task's name and a new run's headers, which it may change."""
        if not accepts(hook, 2) or inspect.iscoroutinefunction(hook):
            raise ValueError(
                f"on_enqueue decorates a plain function of (task, headers), but got {shown(hook)}."
            )
        self._runtime.hooks.on_enqueue.append(hook)
        return hook

    async def wake(
        self, schedule: str, *, reason: str = "woken by hand", delay: Duration | None = None
    ) -> None:
        """Have the schedule run now, or once more after the run that is in flight.

        With a `delay` it books a reminder, which no earlier wake or run takes away.
        """
        await wake(self._runtime, schedule, reason, delay)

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
            self._runtime.store,
            schedule=None if schedule is None else check_name(schedule, kind="schedule id"),
            name=event,
            since=None if since is None else read_instant(since, "since", self._runtime.timezone),
            until=None if until is None else read_instant(until, "until", self._runtime.timezone),
            limit=None if limit is None else check_integer(limit, "limit", 1, 10**9),
        )

    async def status(self) -> Status:
        """The leader, the workers and the queues, as of one instant."""
        return await overview.read_status(self._runtime.store)

    async def aclose(self) -> None:
        """Close the connections. Using the object again opens new ones."""
        await self._runtime.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _spec_by_name(self, task: str, options: EnqueueOptions) -> dict[str, Any]:
        """`by_name` has Redis add what the task declares, such as `expires`."""
        given = read_enqueue_options(options, self._runtime.timezone)
        return given | {"task": task, "by_name": True}
