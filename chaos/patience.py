"""For a trial's own writes, which must get through whatever is broken."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from dispatcher import RedisUnavailable

Value = TypeVar("Value")


async def until_acknowledged(write: Callable[[], Awaitable[Value]]) -> Value:
    while True:
        try:
            return await write()
        except RedisUnavailable:
            await asyncio.sleep(0.2)
