"""Refuses what a process of an earlier release would get wrong, for as long as that lives."""

import time
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from dispatcher.errors import Conflict
from dispatcher.store.core import Store

_FLOW_OPTIONS = frozenset({"debounce", "expires", "ordered"})
_TRUSTED_SECONDS = 1.0
_trusted_until: "weakref.WeakKeyDictionary[Store, dict[str, float]]" = weakref.WeakKeyDictionary()


def refusal(what: str, lacking: str) -> Conflict:
    """`lacking` is from `fleet.lacking` in Lua, and `what` a subject, such as "A budget"."""
    return Conflict(
        f"{what} cannot be used yet: {lacking} runs an earlier release of Dispatcher, which would "
        "get it wrong. Upgrade or stop that process first."
    )


async def require_ability(store: Store, ability: str, what: str) -> None:
    if time.monotonic() < (trusted := _trusted_until.setdefault(store, {})).get(ability, 0):
        return
    # As patient as the write that follows, or a failover would fail that here.
    patience = store.settings.resend_for / 1000
    reply = await store.call("find_lacking", {"ability": ability}, patience=patience)
    if lacking := reply.answer.get("lacking"):
        raise refusal(what, lacking)
    trusted[ability] = time.monotonic() + _TRUSTED_SECONDS


async def require_for(store: Store, specs: Iterable[Mapping[str, Any]]) -> None:
    """Refuses new runs whose options an earlier release would ignore."""
    for spec in specs:
        if not _FLOW_OPTIONS.isdisjoint(spec):
            what = f"The option {min(_FLOW_OPTIONS & spec.keys())}"
            await require_ability(store, "flow", what)
            break
