"""What happens as Django starts, in web servers, workers and tests alike."""

from django.apps import AppConfig
from django.conf import settings
from django.utils.module_loading import autodiscover_modules

from dispatcher.django.connections import manage_connections
from dispatcher.django.project import HAS_DJANGO_TASKS, project_app, require_django_tasks
from dispatcher.runtime import runtime_of


class DispatcherConfig(AppConfig):
    name = "dispatcher.django"
    label = "dispatcher"

    def ready(self) -> None:
        for entry in getattr(settings, "TASKS", {}).values():
            if entry.get("BACKEND", "").startswith(f"{self.name}."):
                require_django_tasks()
        app = project_app()
        manage_connections(runtime_of(app))
        autodiscover_modules("tasks")
        if HAS_DJANGO_TASKS:
            from dispatcher.django.backend import configured_backends
            from dispatcher.django.declaring import declare_all

            declare_all(app, configured_backends())
