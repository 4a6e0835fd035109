"""The token ledger's stored form. See lua/lib/ledger.lua."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import orjson

from dispatcher.model.ledger import Account, Tally
from dispatcher.model.usage import Usage
from dispatcher.store.core import Store

PAGE = 2000
_PAYERS_A_CALL = 200


def describe(account: Account, tallies: Sequence[Tally], retention: int) -> dict[str, Any]:
    """What `ledger.commit` in Lua takes."""
    return {
        "payer": f"schedule:{account.schedule}" if account.schedule else f"task:{account.task}",
        "category": account.category,
        "retention": retention,
        "tallies": [
            {
                "model": t.model,
                "counts": [t.wakes, t.measured, t.calls, t.unknown_calls, *astuple(t.usage)],
            }
            for t in tallies
        ],
    }


async def read(store: Store, *, schedule: str | None, since: int) -> list[tuple[Account, Tally]]:
    payers = [f"schedule:{schedule}"] if schedule else await _payers(store, since)
    # By name, since an entry that grows between two pages is read twice. The later reading counts.
    found: dict[tuple[object, ...], tuple[Account, Tally]] = {}
    after = None
    while payers:
        request = {"payers": payers[:_PAYERS_A_CALL], "since": since, "after": after, "limit": PAGE}
        answer = (await store.call("read_ledger", request)).answer
        for payer, entries in zip(payers, answer["entries"], strict=False):
            kind, _, name = payer.partition(":")
            own, task = (name, None) if kind == "schedule" else (None, name)
            for minute, category, model, *stored in map(orjson.loads, entries):
                wakes, measured, calls, unknown_calls, *tokens = map(int, stored)
                tally = Tally(model, wakes, measured, calls, unknown_calls, Usage(*tokens))
                found[payer, minute, category, model] = Account(own, task, category), tally
        after = answer.get("after")
        del payers[: len(answer["entries"]) - (after is not None)]
    return list(found.values())


async def _payers(store: Store, since: int) -> list[str]:
    payers: set[str] = set()
    cursor = "0"
    while True:
        request = {"cursor": cursor, "since": since, "limit": PAGE}
        answer = (await store.call("read_ledger", request)).answer
        payers.update(answer["payers"])
        if (cursor := str(answer["cursor"])) == "0":
            return sorted(payers)
