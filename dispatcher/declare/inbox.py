"""Has every worker of an app take work in from the inbox stream."""

from dispatcher.declare.registry import Registry
from dispatcher.duty import Duty
from dispatcher.worker.inbox import Inbox


class InboxMixin(Registry):
    def _worker_duties(self) -> list[Duty]:
        return [*super()._worker_duties(), Inbox(self._store)]
