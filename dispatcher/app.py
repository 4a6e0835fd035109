"""The app: declarations, a client, and the means to run them in this process."""

import functools
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack, overload

from dispatcher.arq.feature import ArqDeclarations
from dispatcher.blocking import BlockingApp, BlockingClient
from dispatcher.board.agents import AgentDeclarations
from dispatcher.board.feature import Blackboard
from dispatcher.board.rules.providers import ProviderLike, to_provider
from dispatcher.client.task import Task, Template, template_of
from dispatcher.context.middleware import add_middleware
from dispatcher.declare import registry
from dispatcher.declare.startup import new_scheduler, new_worker
from dispatcher.duty import run_together
from dispatcher.features import Client, Context
from dispatcher.lifespan import Lifespan, to_lifespan
from dispatcher.llm.feature import Models
from dispatcher.model import shapes
from dispatcher.model.names import shown
from dispatcher.model.payloads import load_value
from dispatcher.model.schedule import ScheduleDefinition, ScheduleOptions, define_schedule
from dispatcher.model.tasks import TaskOptions, define_task
from dispatcher.money.feature import Money
from dispatcher.money.prices import Prices, read_prices
from dispatcher.scheduler.idle import work_until_idle
from dispatcher.settings import SettingOptions
from dispatcher.telemetry.metrics import METRICS_HOST, exposed
from dispatcher.worker.options import DEFAULT_CONCURRENCY, WorkerOptions

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
AMiddleware = TypeVar(
    "AMiddleware", bound=Callable[[Context], Iterator[object] | AsyncIterator[object]]
)


class TaskDecorator(Protocol):
    @overload
    def __call__(
        self, handler: Callable[Concatenate[Context, Parameters], Awaitable[Result]], /
    ) -> Task[Parameters, Result]: ...
    @overload
    def __call__(
        self, handler: Callable[Concatenate[Context, Parameters], Result], /
    ) -> Task[Parameters, Result]: ...


class Dispatcher(Client, AgentDeclarations, ArqDeclarations):
    """Building one does no I/O. It connects on first use, and `async with` closes it."""

    def __init__(
        self,
        url: str | None = None,
        *,
        namespace: str | None = None,
        timezone: str | tzinfo = "UTC",
        lifespan: Lifespan | None = None,
        context_provider: ProviderLike | None = None,
        model: object = None,
        prices: Prices | None = None,
        **settings: Unpack[SettingOptions],
    ) -> None:
        if isinstance(url, str) and re.fullmatch(r"[\w-]+/[^/\s].*", url):
            raise ValueError(
                f"The first argument is Redis's URL. For a model, write Dispatcher(model={url!r})."
            )
        super().__init__(url, namespace=namespace, timezone=timezone, **settings)
        runtime = self._runtime
        runtime.lifespan = to_lifespan(lifespan, self)
        runtime.feature(Money).prices = read_prices(prices)
        runtime.feature(Models).default = model
        if context_provider is not None:
            runtime.feature(Blackboard).catalog.providers.append(to_provider(context_provider))

    @functools.cached_property
    def blocking(self) -> BlockingClient:
        """The app's calls without `await`, on its own store. Safe across threads and forks."""
        return BlockingApp(self)

    @overload
    def task(
        self, handler: Callable[Concatenate[Context, Parameters], Awaitable[Result]], /
    ) -> Task[Parameters, Result]: ...
    @overload
    def task(
        self, handler: Callable[Concatenate[Context, Parameters], Result], /
    ) -> Task[Parameters, Result]: ...
    @overload
    def task(
        self, /, *, name: str | None = None, **options: Unpack[TaskOptions]
    ) -> TaskDecorator: ...
    def task(
        self,
        handler: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        **options: Unpack[TaskOptions],
    ) -> Any:
        """Declare a task: `@app.task`, or `@app.task(retries=5, …)`."""

        def declare(handler: Callable[..., Any]) -> Task[..., Any]:
            if not callable(handler):
                raise ValueError(
                    f"@app.task decorates a function, but got {shown(handler)}. "
                    "Give options by keyword, as in @app.task(name=...)."
                )
            own_name = getattr(handler, "__name__", None) if name is None else name
            task = registry.add_task(self._runtime, define_task(own_name or "", handler, options))
            return Task(Template(self._runtime, task))

        return declare if handler is None else declare(handler)

    def middleware(self, function: AMiddleware) -> AMiddleware:
        """Decorate a generator, plain or async, that takes `ctx` and wraps every attempt.

        It yields once, where the handler runs, and must let any error out or raise another.
        """
        add_middleware(self._runtime.hooks, function)
        return function

    def schedule(
        self,
        id: str,
        task: str | Task[..., Any],
        args: Mapping[str, Any] | None = None,
        **options: Unpack[ScheduleOptions],
    ) -> ScheduleDefinition:
        """Declare a schedule. A scheduler stores it when it starts."""
        name = task.name if isinstance(task, Task) else task
        given = args
        if isinstance(task, Task) and args:
            args = load_value(template_of(task).task.prepare(args)[0])
        definition = define_schedule(
            id, name, args, options, default_timezone=self._runtime.timezone
        )
        registry.add_schedules(self._runtime, [definition])
        self._runtime.schedule_fields[id] = shapes.fields_for(name, given or {})
        return definition

    def load(self, path: str | os.PathLike[str]) -> list[ScheduleDefinition]:
        """Declare the schedules in a task file: all of them, or none if it has any error.

        Call it after the handlers that it names are declared.
        """
        return registry.load_task_file(self._runtime, path)

    async def serve(
        self,
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        queues: Sequence[str] | None = None,
        process_slots: int | None = None,
        retire_all: bool = False,
        metrics_port: int | None = None,
        metrics_host: str = METRICS_HOST,
    ) -> None:
        """Run a scheduler and a worker in this process. Cancel it to drain.

        `retire_all` allows a start that retires every schedule declared until now.
        """
        scheduler = new_scheduler(self._runtime, retire_all=retire_all)
        worker = new_worker(
            self._runtime, WorkerOptions(concurrency, queues, process_slots), alone=False
        )
        with exposed(self._runtime, metrics_host, metrics_port, scheduler=scheduler, worker=worker):
            async with scheduler.opened():
                await run_together([scheduler.work(), worker.run()])

    async def run_until_idle(
        self,
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        queues: Sequence[str] | None = None,
        process_slots: int | None = None,
    ) -> None:
        """Like `serve`, but returns once nothing that this app can run is due or running."""
        runtime = self._runtime
        worker = new_worker(runtime, WorkerOptions(concurrency, queues, process_slots), alone=False)
        scheduler = new_scheduler(runtime, declaring=bool(runtime.schedules))
        async with scheduler.opened():
            await work_until_idle(worker, scheduler)
