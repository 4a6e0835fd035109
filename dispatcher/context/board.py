"""`ctx` and the blackboard."""

from dispatcher.context.base import BaseContext


class BoardContext(BaseContext):
    __slots__ = ()
