"""Bridges to and from arq: `app.accept_arq` and `app.arq_task`. See docs/arq.md.

Only `codec` imports arq, and it is loaded when an app first declares a bridge.
"""

from dispatcher.context import Context

__all__ = ["job_id"]


def job_id(ctx: Context) -> str | None:
    """The id of the arq job that this run was made from, if any: arq's `ctx["job_id"]`."""
    job: str | None = ctx._attempt.header.get("arq", {}).get("job")
    return job
