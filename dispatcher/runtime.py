"""All that the parts of one app or client share, and the way in for a feature."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

import orjson

from dispatcher.duty import Duty
from dispatcher.hooks import Hooks
from dispatcher.model.ids import new_id
from dispatcher.model.payloads import check_size
from dispatcher.model.schedule import ScheduleDefinition
from dispatcher.model.tasks import TaskDefinition
from dispatcher.settings import Settings
from dispatcher.store.contracts import Contracts
from dispatcher.store.core import Store
from dispatcher.store.notices import Notices
from dispatcher.store.runs import NewRun


class Feature:
    """A feature's state in one app. The core calls these methods, feature by feature."""

    def __init__(self, runtime: "Runtime") -> None:
        self.runtime = runtime

    def task_names(self) -> Iterable[str]:
        """The tasks that `compile` is going to add."""
        return ()

    def compile(self) -> None:
        """Finish and check its declarations. Called at every start, so it must bear repeating."""

    async def declare(self, *, restoring: bool) -> None:
        """Store its declarations: at a scheduler's start, and again if Redis comes back empty."""

    def worker_duties(self) -> Iterable[Duty]:
        """Loops that every worker runs beside its handlers."""
        return ()

    def chores(self) -> Iterable[Duty]:
        """Steps that one process takes for the namespace, each second. They need no user code."""
        return ()


AFeature = TypeVar("AFeature", bound=Feature)


class Runtime:
    def __init__(
        self,
        settings: Settings,
        timezone: str,
        features: Iterable[type[Feature]],
        new_context: Callable[[Any], Any],
    ) -> None:
        self.store = Store(settings)
        """Can be replaced, as the test harness and `dispatcher dev` do."""
        self.settings = settings
        self.timezone = timezone
        self.new_context = new_context
        """Makes the `ctx` of an attempt."""
        self.lifespan: Callable[[], AbstractAsyncContextManager[Any]] = contextlib.nullcontext
        self.tasks: dict[str, TaskDefinition] = {}
        self.schedules: dict[str, ScheduleDefinition] = {}
        self.hooks = Hooks()
        self.notices = Notices()
        self.contracts = Contracts()
        self.features: dict[type[Feature], Any] = {}
        for kind in features:
            self.features[kind] = kind(self)

    def feature(self, kind: type[AFeature]) -> AFeature:
        feature: AFeature = self.features[kind]
        return feature

    def new_run(
        self, spec: dict[str, Any], arguments: bytes, inherited: Mapping[str, Any] | None = None
    ) -> NewRun:
        limit = self.settings.max_payload_bytes
        if len(arguments) > limit:
            check_size(arguments, limit, f"The arguments of task {spec['task']!r}")
        if (inherited or self.hooks.carriers) and (
            meta := {**(inherited or {}), **self.hooks.carried("enqueue", spec["task"])}
        ):
            spec = spec | {"meta": orjson.dumps(meta).decode()}
        return NewRun(new_id(), spec, arguments)

    async def aclose(self) -> None:
        await self.notices.aclose()
        await self.store.aclose()


class HasRuntime:
    """The base of the objects that users are handed. It keeps the runtime out of their sight."""

    _runtime: Runtime


def runtime_of(owner: HasRuntime) -> Runtime:
    return owner._runtime  # noqa: SLF001
