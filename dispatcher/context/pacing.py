"""`ctx` and the pace of its schedule."""

from typing import Any

from dispatcher.context.attempt import Effect
from dispatcher.context.base import BaseContext
from dispatcher.store.core import Blobs


class Pacing(Effect):
    def contribute(self, ending: dict[str, Any], blobs: Blobs) -> None:
        pass


class PacingContext(BaseContext):
    __slots__ = ()
