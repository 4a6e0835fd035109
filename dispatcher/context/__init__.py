"""What a handler is given as `ctx`."""

from dispatcher.context.board import BoardContext
from dispatcher.context.pacing import PacingContext


class Context(BoardContext, PacingContext):
    """One attempt at a run. What it enqueues and publishes commits with the run, or not at all."""

    __slots__ = ()
