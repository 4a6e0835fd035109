"""Ids that callers make for themselves, so that a write can be sent twice."""

import itertools
import os
import secrets
import time

_COUNTER_BITS = 68


def _reseed() -> None:
    global _counter
    _counter = itertools.count(secrets.randbits(_COUNTER_BITS - 1))


_counter: "itertools.count[int]"
_reseed()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed)


def new_id() -> str:
    """Unique, and increasing within a process: runs due at one instant keep their order."""
    return "%011x%017x" % (time.time_ns() // 1_000_000, next(_counter))  # noqa: UP031 - quicker


def new_ids(count: int) -> list[str]:
    """As `new_id`, with one look at the clock."""
    template = f"{time.time_ns() // 1_000_000:011x}%017x"
    return [template % number for number in itertools.islice(_counter, count)]
