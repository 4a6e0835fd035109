"""What a call of a script needs, where the script's mode does not settle it."""

from collections.abc import Callable
from typing import Any

import orjson

WRITES_WITH = {"clock": "set", "value": "token"}
"""These scripts write if, and only if, the request has this field."""

ANSWERS_WITHOUT_WRITING = frozenset({"watch"})
"""Scripts that often find nothing to write, and are worth trying while Redis refuses writes."""

# Nobody is promised anything by these: if a failover forgets one, it is done again. They must go
# on while replicas are missing, or workers would lose their leases. Any other write waits.
UPKEEP = frozenset(
    {
        *("join", "publish_tasks", "renew", "classify", "reconcile", "stalled", "leave", "watch"),
        *("campaign", "declare", "fire", "recover", "reopen", "trim", "note_scrape", "clock"),
        *("board/declare", "board/poll", "board/route", "board/report", "board/trim"),
        *("arq/poll", "arq/adopt", "arq/endings", "arq/reply", "inbox/take"),
        "money/record",
    }
)


def needs_replicas(name: str) -> Callable[[Any], bool] | None:
    """For a write, a test of Redis's reply. None if no reply of this script has to wait."""
    if name in UPKEEP:
        return None
    return _has_claimed if name == "exchange" else _always


def _has_claimed(reply: Any) -> bool:
    return bool(orjson.loads(reply[0]).get("ids"))


def _always(reply: Any) -> bool:
    return True
