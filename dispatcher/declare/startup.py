"""Makes the scheduler and the worker that run an app's declarations."""

import functools
import logging

from dispatcher.clock import Clock
from dispatcher.declare import registry
from dispatcher.declare.importing import find_import
from dispatcher.duty import Duty
from dispatcher.logs import log_event
from dispatcher.runtime import Runtime
from dispatcher.scheduler.scheduler import Scheduler
from dispatcher.scheduler.upkeep import upkeep
from dispatcher.worker.options import WorkerOptions
from dispatcher.worker.worker import Worker

_NO_TASKS = (
    "the app has no tasks, so this worker will run nothing. Name a module that imports those which "
    'declare them. With Django, set DJANGO_SETTINGS_MODULE and install "dispatcher.django".'
)


def new_scheduler(
    runtime: Runtime, *, declaring: bool = True, retire_all: bool = False
) -> Scheduler:
    registry.compile_all(runtime)
    declare = functools.partial(registry.declare, runtime, retire_all=retire_all)
    return Scheduler(runtime.store, declare if declaring else None, _chores(runtime))


def new_worker(
    runtime: Runtime,
    options: WorkerOptions | None = None,
    *,
    alone: bool = True,
    clock: Clock | None = None,
    app_name: str | None = None,
) -> Worker:
    """A worker that is `alone` in its process does the upkeep whenever there is no leader.

    One on a virtual `clock` starts no processes.
    """
    registry.compile_all(runtime)
    if not runtime.tasks and clock is None:
        log_event(logging.WARNING, "no_tasks", reason=_NO_TASKS)
    options = options or WorkerOptions()
    options.load_app = None if clock else find_import(runtime, app_name)
    duties = [duty for feature in runtime.features.values() for duty in feature.worker_duties()]
    duties += upkeep(runtime.store, None, _chores(runtime)) if alone else []
    return Worker(runtime, options, duties, clock or Clock())


def _chores(runtime: Runtime) -> list[Duty]:
    return [chore for feature in runtime.features.values() for chore in feature.chores()]
