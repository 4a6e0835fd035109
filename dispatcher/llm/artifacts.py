"""The artifacts by which a waiting agent asks, and is answered."""

from typing import Any

from dispatcher.board.rules.artifacts import Addressed


class ApprovalRequested(Addressed):
    """A model wants to call a tool that needs approval, and its run is waiting."""

    run_id: str
    tool: str
    args: dict[str, Any]


class ApprovalAnswered(Addressed):
    """The first for a token decides. With a refusal, the model is told the `message`."""

    approved: bool
    message: str | None = None


class EventResolved(Addressed):
    """Ends the `wait_for_external_event` that handed out the token."""

    value: Any
