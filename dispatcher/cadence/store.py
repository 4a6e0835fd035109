"""The token ledger in Redis (see lua/lib/ledger.lua), and finding the loops that write to it."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import orjson

from dispatcher.cadence.ledger import Account, Call, Tally
from dispatcher.cadence.usage import Usage
from dispatcher.store.core import Blobs, Store
from dispatcher.store.endings import WriteKind

PAGE = 2000
_PAYERS_A_CALL = 200


class UsageWrite(NamedTuple):
    account: Account
    tallies: Sequence[Tally]
    retention: int
    calls: Sequence[Call]
    """What the tallies sum up. They are not stored, but the worker's metrics count them."""


def _pack(writes: list[UsageWrite], blobs: Blobs) -> dict[str, Any]:
    return {"items": [_describe(*write[:3]) for write in writes]}


USAGE = WriteKind("usage", _pack)


def _describe(account: Account, tallies: Sequence[Tally], retention: int) -> dict[str, Any]:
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
        answer = (await store.call("cadence/read_ledger", request)).answer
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
        answer = (await store.call("cadence/read_ledger", request)).answer
        payers.update(answer["payers"])
        if (cursor := str(answer["cursor"])) == "0":
            return sorted(payers)


@dataclass(frozen=True, slots=True)
class Loops:
    ids: list[str]
    """Of self-paced schedules: see find_loops.lua for which."""
    payers: int
    """How many schedules and tasks the ledger has, which says what reading all of it takes."""


async def find_loops(store: Store) -> Loops:
    answer = (await store.call("cadence/find_loops")).answer
    return Loops(sorted(answer["ids"]), answer["payers"])
