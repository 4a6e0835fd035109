"""Judges how far agents are behind their input."""

from collections.abc import Iterator

from dispatcher.board.rules.records import BoardInfo
from dispatcher.health.findings import Finding, Verdict, some, span
from dispatcher.model.lateness import LATE_SECONDS


def examine_board(board: BoardInfo) -> Iterator[Finding]:
    consumers = [consumer for kind in board.types for consumer in kind.consumers]
    # An agent on a timer is meant to let its input gather.
    reactive = {agent.name for agent in board.agents if agent.trigger == "artifact"}
    if late := [c for c in consumers if c.agent in reactive and c.lag_seconds > LATE_SECONDS]:
        names = some(f"{c.agent!r} ({c.unread:,} unread, {span(c.lag_seconds)})" for c in late)
        mend = "Start or add workers whose app declares the agent."
        yield Finding("agents", Verdict.WARNING, f"Agents are behind: {names}.", mend, "blackboard")
