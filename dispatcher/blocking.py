"""`Client` for code without an event loop, such as Django and Flask views and scripts.

Enqueues and publishes run in the calling thread, and other calls on the process's one background
loop. That loop and all connections are made afresh after a fork, so a client may be built before a
server forks its workers.
"""

import functools
from collections.abc import Callable, Coroutine, Mapping
from datetime import tzinfo
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, overload

from pydantic import BaseModel

from dispatcher.board.client import Board
from dispatcher.board.publishing import PublishOptions
from dispatcher.board.rules.records import Published
from dispatcher.client.base import EnqueueHook
from dispatcher.client.blocking import BlockingRun as BlockingRun
from dispatcher.client.runs import Run, Runs
from dispatcher.client.schedules import Schedules
from dispatcher.features import Client
from dispatcher.flow.client import Queues
from dispatcher.llm.approvals import Approvals
from dispatcher.runtime import HasRuntime, runtime_of
from dispatcher.settings import SettingOptions
from dispatcher.store import background
from dispatcher.store.direct import run_here

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Shown = TypeVar("Shown")


class _Facade:
    def __init__(self, inner: Any) -> None:
        self._inner = inner


def _converting(
    method: Callable[Concatenate[Any, Parameters], Coroutine[Any, Any, Result]],
    convert: Callable[[Result], Shown],
    run: Callable[[Coroutine[Any, Any, Result]], Result] = background.blocking.run,
) -> Callable[Concatenate[_Facade, Parameters], Shown]:
    """The blocking form of an async method, with its signature and its docstring."""

    @functools.wraps(method)
    def call(self: _Facade, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Shown:
        return convert(run(method(self._inner, *args, **kwargs)))

    return call


def _blocking(
    method: Callable[Concatenate[Any, Parameters], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[_Facade, Parameters], Result]:
    return _converting(method, lambda result: result)


def _each_blocking(runs: list[Run[Any]]) -> list[BlockingRun]:
    return [BlockingRun(run) for run in runs]


class BlockingRuns(_Facade):
    get = _converting(Runs.get, BlockingRun)
    retry = _converting(Runs.retry, BlockingRun)
    list = _blocking(Runs.list)
    failures = _blocking(Runs.failures)
    select = _blocking(Runs.select)
    retry_many = _blocking(Runs.retry_many)
    cancel_many = _blocking(Runs.cancel_many)


class BlockingSchedules(_Facade):
    put = _blocking(Schedules.put)
    get = _blocking(Schedules.get)
    list = _blocking(Schedules.list)
    pause = _blocking(Schedules.pause)
    resume = _blocking(Schedules.resume)
    delete = _blocking(Schedules.delete)
    trigger = _converting(Schedules.trigger, BlockingRun)
    backfill = _converting(Schedules.backfill, _each_blocking)
    preview = _blocking(Schedules.preview)
    preview_backfill = _blocking(Schedules.preview_backfill)
    stop_backfill = _blocking(Schedules.stop_backfill)


class BlockingQueues(_Facade):
    pause = _blocking(Queues.pause)
    resume = _blocking(Queues.resume)
    list = _blocking(Queues.list)


class BlockingApprovals(_Facade):
    list = _blocking(Approvals.list)
    answer = _blocking(Approvals.answer)


class BlockingBoard(_Facade):
    list = _blocking(Board.list)
    overview = _blocking(Board.overview)


class BlockingClient(_Facade, HasRuntime):
    """`Client` without `await`, safe across threads and forks. It connects on first use."""

    def __init__(
        self,
        url: str | None = None,
        *,
        namespace: str | None = None,
        timezone: str | tzinfo = "UTC",
        **settings: Unpack[SettingOptions],
    ) -> None:
        self._serve(Client(url, namespace=namespace, timezone=timezone, **settings))

    def _serve(self, client: Client) -> None:
        self._inner = client
        self._runtime = runtime_of(client)
        self.runs = BlockingRuns(client.runs)
        self.schedules = BlockingSchedules(client.schedules)
        self.queues = BlockingQueues(client.queues)
        self.approvals = BlockingApprovals(client.approvals)
        self.board = BlockingBoard(client.board)

    @property
    def namespace(self) -> str:
        return self._runtime.settings.namespace

    enqueue = _converting(Client.enqueue, BlockingRun, run_here)
    enqueue_many = _converting(Client.enqueue_many, _each_blocking, run_here)
    publish_many = _converting(Client.publish_many, list, run_here)
    wake = _blocking(Client.wake)
    status = _blocking(Client.status)
    audit = _blocking(Client.audit)
    ledger = _blocking(Client.ledger)
    budgets = _blocking(Client.budgets)

    @overload
    def publish(self, artifact: BaseModel, /, **options: Unpack[PublishOptions]) -> Published: ...
    @overload
    def publish(
        self, type_name: str, payload: Mapping[str, Any], /, **options: Unpack[PublishOptions]
    ) -> Published: ...
    def publish(self, *artifact: Any, **options: Any) -> Published:
        """Put an artifact on the board: a model, or a type's name and a payload."""
        published: Published = run_here(self._inner.publish(*artifact, **options))
        return published

    def on_enqueue(self, hook: EnqueueHook) -> EnqueueHook:
        """Decorate a function of a task's name and a new run's headers, which it may change."""
        self._inner.on_enqueue(hook)
        return hook

    def close(self) -> None:
        """Close this process's connections. Using the client again opens new ones."""
        background.blocking.run(self._inner.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class BlockingApp(BlockingClient):
    """What `app.blocking` gives: it has the app's store, tasks and hooks."""

    def __init__(self, app: Client) -> None:
        self._serve(app)
