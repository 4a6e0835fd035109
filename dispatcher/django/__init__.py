"""Dispatcher in a Django project. Add "dispatcher.django" to INSTALLED_APPS."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from dispatcher.errors import MissingExtra

if find_spec("django") is None:
    raise MissingExtra("dispatcher.django", "django")

from dispatcher.django.project import require_django_tasks
from dispatcher.django.transactions import enqueue_on_commit

__all__ = ["Backend", "enqueue_on_commit"]

if TYPE_CHECKING:
    from dispatcher.django.backend import Backend
else:

    def __getattr__(name: str) -> Any:
        """The rest works with a Django that has no `django.tasks`."""
        if name != "Backend":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        require_django_tasks()
        from dispatcher.django.backend import Backend

        return Backend
