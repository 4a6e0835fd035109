"""Waiting on a condition instead of on the clock."""

import asyncio
import inspect
import time

# Only a failing test waits this long, so it can allow for a very busy machine.
PATIENCE = 60.0


async def eventually(predicate, *, timeout=PATIENCE, every=0.02, what=None):
    """Call `predicate`, sync or async, until its value is true, and return that value.

    A predicate may `assert` instead of returning False, for a better message. It must still end
    by returning something true.
    """
    give_up_at = time.monotonic() + timeout
    while True:
        try:
            seen = predicate()
            if inspect.isawaitable(seen):
                seen = await seen
        except AssertionError as failure:
            seen = failure
        else:
            if seen:
                return seen
        if time.monotonic() >= give_up_at:
            raise AssertionError(
                f"Waited {timeout:g} s for {what or _describe(predicate)}. Last saw: {seen!r}"
            )
        await asyncio.sleep(every)
        every = min(every * 1.2, max(every, 0.2))


def _describe(predicate):
    try:
        return f"`{inspect.getsource(predicate).strip()}`"
    except (OSError, TypeError):
        return repr(predicate)
