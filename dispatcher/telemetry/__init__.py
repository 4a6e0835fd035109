"""Prometheus metrics and OpenTelemetry traces. Both attach through hooks, and only when asked."""

from typing import TYPE_CHECKING, Protocol

from dispatcher.errors import MissingExtra
from dispatcher.hooks import Hooks

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

__all__ = ["instrument"]


class _Hooked(Protocol):
    @property
    def _hooks(self) -> Hooks: ...


def instrument(app: _Hooked, *, tracer_provider: "TracerProvider | None" = None) -> None:
    """Trace what an app or a client enqueues, publishes and runs, with OpenTelemetry.

    Spans go to the global provider unless one is given. A second call replaces the first.
    """
    try:
        from dispatcher.telemetry.tracing import Tracing
    except ImportError as error:
        raise MissingExtra("Tracing", "otel") from error
    Tracing(tracer_provider).attach(app._hooks)
