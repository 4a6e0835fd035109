"""Finds the self-paced schedules."""

from dataclasses import dataclass

from dispatcher.store.core import Store


@dataclass(frozen=True, slots=True)
class Loops:
    ids: list[str]
    """Of self-paced schedules: see find_loops.lua for which."""
    payers: int
    """How many schedules and tasks the ledger has, which says what reading all of it takes."""


async def find_loops(store: Store) -> Loops:
    answer = (await store.call("cadence/find_loops")).answer
    return Loops(sorted(answer["ids"]), answer["payers"])
