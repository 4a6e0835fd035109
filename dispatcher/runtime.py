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
from dispatcher.model.user_headers import as_meta, check_headers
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

    def warnings(self) -> Iterable[str]:
        """Of its compiled declarations, for `check` and a scheduler's start. Each has the mend."""
        return ()

    async def declare(self, *, restoring: bool) -> None:
        """Store its declarations: at a scheduler's start, and again if Redis comes back empty."""

    async def check_fleet(self) -> None:
        """Refuse, before a worker joins, what a live process of an earlier release gets wrong."""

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
        self.aliases: dict[str, TaskDefinition] = {}
        self.schedules: dict[str, ScheduleDefinition] = {}
        self.schedule_fields: dict[str, dict[str, Any]] = {}
        """By schedule: what the JSON in its definition leaves out of its arguments."""
        self.hooks = Hooks()
        self.notices = Notices()
        self.contracts = Contracts()
        self.features: dict[type[Feature], Any] = {}
        for kind in features:
            self.features[kind] = kind(self)

    def feature(self, kind: type[AFeature]) -> AFeature:
        feature: AFeature = self.features[kind]
        return feature

    def find_task(self, name: str) -> TaskDefinition | None:
        """By its present name, or by a former one."""
        return self.tasks.get(name) or self.aliases.get(name)

    def new_run(
        self, spec: dict[str, Any], arguments: bytes, inherited: Mapping[str, Any] | None = None
    ) -> NewRun:
        limit, hooks = self.settings.max_payload_bytes, self.hooks
        if len(arguments) > limit:
            check_size(arguments, limit, f"The arguments of task {spec['task']!r}")
        if inherited or hooks.carriers or hooks.on_enqueue or "headers" in spec:
            spec = spec.copy()
            if meta := self._meta(spec["task"], spec.pop("headers", {}), inherited or {}):
                spec["meta"] = orjson.dumps(meta).decode()
        return NewRun(new_id(), spec, arguments)

    def _meta(
        self, task: str, given: Mapping[str, str], inherited: Mapping[str, Any]
    ) -> dict[str, Any]:
        carried = self.hooks.carried("enqueue", task)
        meta = {**inherited, **carried}
        passed_down = meta.pop("headers", {})
        headers = {**passed_down, **given}
        for hook in self.hooks.on_enqueue:
            hook(task, headers)
        meta |= as_meta(check_headers(headers))
        # A traceparent that is only passed down is older than the span of the parent's attempt.
        if (
            "traceparent" in passed_down
            and headers.get("traceparent") == passed_down["traceparent"]
        ):
            meta["trace"] = carried.get("trace") or meta["trace"]
        return meta

    async def aclose(self) -> None:
        await self.notices.aclose()
        await self.store.aclose()


class HasRuntime:
    """The base of the objects that users are handed. It keeps the runtime out of their sight."""

    _runtime: Runtime


def runtime_of(owner: HasRuntime) -> Runtime:
    return owner._runtime  # noqa: SLF001
