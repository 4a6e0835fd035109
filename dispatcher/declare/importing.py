"""How a child process gets the app that its worker runs."""

import logging
import os
import sys
from dataclasses import dataclass

from dispatcher import logs
from dispatcher.declare.modules import import_app_module
from dispatcher.declare.registry import compile_all
from dispatcher.runtime import HasRuntime, Runtime, runtime_of
from dispatcher.settings import Settings
from dispatcher.store.core import Store


@dataclass(frozen=True)
class AppImport:
    module: str
    attribute: str
    settings: Settings
    log_level: str | None
    tasks: frozenset[str]

    def __call__(self) -> Runtime:
        with logs.around_import(self.log_level):
            runtime = runtime_of(getattr(import_app_module(self.module), self.attribute))
        credentials = self.settings.credentials or runtime.settings.credentials
        runtime.settings = self.settings.model_copy(update={"credentials": credentials})
        runtime.store = Store(runtime.settings)
        compile_all(runtime)
        if missing := self.tasks - runtime.tasks.keys():
            raise ValueError(f"importing {self.module} does not declare the task {min(missing)!r}")
        return runtime


def find_import(runtime: Runtime, name: str | None = None) -> AppImport | None:
    """None if no task needs a process. `name` is the app's `module:attribute`, if that is known."""
    tasks = frozenset(task.name for task in runtime.tasks.values() if task.in_process)
    if not tasks:
        return None
    if os.name != "posix":
        raise ValueError(f'Task {min(tasks)!r}: executor="process" needs Linux or macOS.')
    if runtime.store.link.address.is_fake:
        reason = "no other process can reach memory://, so they run in this one"
        logs.log_event(logging.WARNING, "no_processes", tasks=sorted(tasks), reason=reason)
        return None
    module, _, attribute = (name or _name_of(runtime, tasks)).partition(":")
    settings = runtime.settings
    if not isinstance(settings.credentials, str):
        # A provider may hold locks and sockets, which cannot be sent. The child's app has its own.
        settings = settings.model_copy(update={"credentials": None})
    return AppImport(module, attribute, settings, logs.chosen_level(), tasks)


def _name_of(runtime: Runtime, tasks: frozenset[str]) -> str:
    """Of the modules that have the app, the last to be imported has declared the most."""
    for module_name, module in reversed(list(sys.modules.items())):
        for attribute, value in list(getattr(module, "__dict__", {}).items()):
            is_app = issubclass(type(value), HasRuntime) and runtime_of(value) is runtime
            if is_app and module_name != "__mp_main__":
                return f"{module_name}:{attribute}"
    raise ValueError(
        f'Task {min(tasks)!r} has executor="process", whose processes import the app, but no '
        "module has the app at its top level. Make it there, as in `app = Dispatcher()`."
    )
