"""Bridges to and from arq: `app.accept_arq` and `app.arq_task`. See docs/arq.md.

Only `codec` imports arq, and it is loaded when an app first declares a bridge.
"""

from dispatcher.arq.header import ArqHeader
from dispatcher.context.base import BaseContext, attempt_of

__all__ = ["job_id"]


def job_id(ctx: BaseContext) -> str | None:
    """The id of the arq job that this run was made from, if any: arq's `ctx["job_id"]`."""
    adopted = ArqHeader.of(attempt_of(ctx).header).arq
    return adopted["job"] if adopted else None
