"""Which run a mistyped or partly copied id may have meant."""

import difflib
from collections.abc import Iterable

from dispatcher.client.base import BaseClient
from dispatcher.client.runs import MAX_PAGE, STATUSES
from dispatcher.model.search import RunFilter
from dispatcher.runtime import runtime_of
from dispatcher.store.search import Walk

# Ids begin with their time, so any two of one day are more alike than two words that are confused.
_LEAST_LIKENESS = 0.8


async def recent_run_ids(client: BaseClient) -> list[str]:
    found = []
    for status in STATUSES:
        found += (await Walk(runtime_of(client).store, status, RunFilter()).slice(MAX_PAGE)).ids
    return found


def nearest_run(id: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing if no id is close."""
    known = list(known)
    close = [each for each in known if id and id in each]
    close = close or difflib.get_close_matches(id[:300], known, n=1, cutoff=_LEAST_LIKENESS)
    return f' Did you mean "{close[0]}"?' if close else ""
