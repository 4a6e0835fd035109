"""What the project's settings say."""

import importlib

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from dispatcher.app import Dispatcher
from dispatcher.model.names import shown

HAS_DJANGO_TASKS = django.VERSION >= (6,)

_EXAMPLE = 'DISPATCHER_APP = "shop.dispatch:app", where shop/dispatch.py has `app = Dispatcher()`'


def project_app() -> Dispatcher:
    name = getattr(settings, "DISPATCHER_APP", None)
    module_name, _, attribute = name.partition(":") if isinstance(name, str) else ("", "", "")
    if not (module_name and attribute):
        found = "is not set" if name is None else f"must be module:attribute, not {shown(name)}"
        raise ImproperlyConfigured(f"DISPATCHER_APP {found}. In the settings, write {_EXAMPLE}.")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise ImproperlyConfigured(
            f"DISPATCHER_APP: there is no module {module_name!r}. Write it like {_EXAMPLE}."
        ) from None
    except RuntimeError as error:
        if "isn't reentrant" not in str(error):
            raise
        raise ImproperlyConfigured(
            f"DISPATCHER_APP: {module_name} calls django.setup(), but Django imports it while it "
            "is being set up. Remove the call: workers make it for themselves."
        ) from None
    if not isinstance(app := getattr(module, attribute, None), Dispatcher):
        raise ImproperlyConfigured(
            f"DISPATCHER_APP: the module {module_name!r} has no Dispatcher named {attribute!r}. "
            f"Write `{attribute} = Dispatcher()` there, and no django.setup() ahead of it."
        )
    return app


def is_django_task(value: object) -> bool:
    if not HAS_DJANGO_TASKS:
        return False
    from django.tasks import Task

    return isinstance(value, Task)


def require_django_tasks() -> None:
    if not HAS_DJANGO_TASKS:
        raise ImproperlyConfigured(
            f"dispatcher.django.Backend needs Django 6 (and so Python 3.12), but this is Django "
            f"{django.get_version()}. Upgrade it, or remove the backend from TASKS and declare "
            "tasks with @app.task."
        )
