"""The token ledger in Redis. See lua/lib/ledger.lua."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import orjson

from dispatcher.money.ledger import Account, Call, Entry, Tally
from dispatcher.money.usage import Usage
from dispatcher.store.core import Blobs, Store, without_none
from dispatcher.store.endings import WriteKind

PAGE = 2000
NANO = 10**9
"""Redis has money in billionths, so that sums of ordinary prices are exact."""

_PAYERS_A_CALL = 200


class Statement(NamedTuple):
    """All that an attempt has used so far. Redis counts only what is new in it."""

    attempt: str
    account: Account
    budgets: Sequence[str]
    tallies: Sequence[Tally]
    is_final: bool
    keep_for: int
    """How long Redis is to remember it, for comparing with the next."""
    retention: int
    calls: Sequence[Call]
    """What the tallies sum up. They are not stored, but the worker's metrics count them."""


def _pack(statements: list[Statement], blobs: Blobs) -> dict[str, Any]:
    return {"items": [_describe(statement) for statement in statements]}


USAGE = WriteKind("usage", _pack)


async def record(
    store: Store, statements: Sequence[Statement], budgets: Sequence[str] | None = None
) -> str | None:
    """Returns the owner of one of `budgets` that is spent afterwards, if any is."""
    request = {"items": [*map(_describe, statements)], "budgets": budgets}
    return (await store.call("money/record", request, patience=0)).answer.get("spent")


def _describe(statement: Statement) -> dict[str, Any]:
    account = statement.account
    described = {
        "attempt": statement.attempt,
        "payer": f"schedule:{account.schedule}" if account.schedule else f"task:{account.task}",
        "category": account.category,
        "budgets": statement.budgets or None,
        "calls": len(statement.calls),
        "final": statement.is_final or None,
        "keep_for": statement.keep_for,
        "retention": statement.retention,
        "tallies": [
            {
                "model": t.model,
                "at": t.at,
                "currency": t.currency or "",
                "counts": [
                    *(t.wakes, t.measured, t.calls, t.unknown_calls),
                    *astuple(t.usage),
                    round(t.cost * NANO, 3),
                ],
            }
            for t in statement.tallies
        ],
    }
    return without_none(described)


async def read(store: Store, *, schedule: str | None, since: int) -> list[Entry]:
    payers = [f"schedule:{schedule}"] if schedule else await _payers(store, since)
    # By name, since an entry that grows between two pages is read twice. The later reading counts.
    found: dict[tuple[object, ...], Entry] = {}
    after = None
    while payers:
        request = {"payers": payers[:_PAYERS_A_CALL], "since": since, "after": after, "limit": PAGE}
        answer = (await store.call("money/read_ledger", request)).answer
        for payer, entries in zip(payers, answer["entries"], strict=False):
            for stored in map(orjson.loads, entries):
                account, tally = entry = _read_entry(payer, *stored)
                found[account, tally.at, tally.model, tally.currency, type(stored[0])] = entry
        after = answer.get("after")
        del payers[: len(answer["entries"]) - (after is not None)]
    return list(found.values())


def _read_entry(payer: str, head: int | str, category: Any, model: str, *counts: float) -> Entry:
    currency: Any
    minute, category, currency, one_hour, cost = (
        orjson.loads(head) if isinstance(head, str) else (head, category, "", 0, 0)
    )
    wakes, measured, calls, unknown, *tokens = map(int, (*counts, one_hour))
    usage, (kind, _, name) = Usage(*tokens), payer.partition(":")
    return Entry(
        Account(name, None, category) if kind == "schedule" else Account(None, name, category),
        Tally(model, minute, currency or None, wakes, measured, calls, unknown, usage, cost / NANO),
    )


async def _payers(store: Store, since: int) -> list[str]:
    payers: set[str] = set()
    cursor = "0"
    while True:
        request = {"cursor": cursor, "since": since, "limit": PAGE}
        answer = (await store.call("money/read_ledger", request)).answer
        payers.update(answer["payers"])
        if (cursor := str(answer["cursor"])) == "0":
            return sorted(payers)
