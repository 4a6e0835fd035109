"""Imports an app's module, and sets Django up if the project has `dispatcher.django` installed."""

import importlib
import os
import sys
import traceback
from collections.abc import Mapping
from importlib.util import find_spec
from types import ModuleType

from dispatcher.runtime import HasRuntime, runtime_of


def import_app_module(name: str) -> ModuleType:
    """The module comes first, since it may be what points Django to its settings."""
    try:
        module = importlib.import_module(name)
    except Exception as error:
        if not (_is_for_want_of_django(error) and _set_up_django()):
            raise
        return _import_again(name, error)
    _set_up_django()
    return module


def _is_for_want_of_django(error: Exception) -> bool:
    """As when the module imports models."""
    exceptions = sys.modules.get("django.core.exceptions")
    return exceptions is not None and isinstance(error, exceptions.AppRegistryNotReady)


def _set_up_django() -> bool:
    if not os.environ.get("DJANGO_SETTINGS_MODULE") or find_spec("django") is None:
        return False
    import django
    from django import db
    from django.apps import apps
    from django.conf import settings

    if apps.ready or not any(x.startswith("dispatcher.django") for x in settings.INSTALLED_APPS):
        return False
    django.setup()
    db.connections.close_all()  # No request is going to end on this thread, and close them.
    return True


def _import_again(name: str, failure: Exception) -> ModuleType:
    """What the first try did import stays imported, and may have declared tasks on its app."""
    module = importlib.import_module(name)
    tops = [frame.f_globals for frame, _ in traceback.walk_tb(failure.__traceback__)]
    first = {task for top in tops if top.get("__name__") == name for task in _tasks_in(top)}
    if lost := first - _tasks_in(vars(module)):
        raise ValueError(
            f"{name} imports models after the module that declares the task {min(lost)!r}, so "
            "Django cannot be set up in time. Leave such imports to the apps' tasks.py."
        )
    return module


def _tasks_in(members: Mapping[str, object]) -> set[str]:
    # Not isinstance, which would wake Django's lazy objects.
    apps = [x for x in members.values() if issubclass(type(x), HasRuntime)]
    return {task for app in apps for task in runtime_of(app).tasks}  # type: ignore[arg-type]
