"""How long a schedule's start is put off. A test holds lua/lib/jitter.lua equal to this."""

import hashlib
import math

_PRIME = 2_147_483_647


def seed_of(schedule_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(schedule_id.encode(), digest_size=3).digest())


def delay(seed: int, slot: int, spread: int) -> int:
    """Below `spread`, and the same on every host."""
    return math.floor((slot + seed) * 48_271**3 % _PRIME / _PRIME * spread)
