"""Refuses what a process of an earlier release would get wrong, for as long as that lives."""

from dispatcher.errors import Conflict
from dispatcher.store.core import Store


def refusal(what: str, lacking: str) -> Conflict:
    """`lacking` is from `fleet.lacking` in Lua, and `what` a subject, such as "A budget"."""
    return Conflict(
        f"{what} cannot be used yet: {lacking} runs an earlier release of Dispatcher, which would "
        "get it wrong. Upgrade or stop that process first."
    )


async def require_ability(store: Store, ability: str, what: str) -> None:
    if lacking := (await store.call("find_lacking", {"ability": ability})).answer.get("lacking"):
        raise refusal(what, lacking)
