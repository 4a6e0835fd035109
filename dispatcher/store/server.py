"""What Redis says about itself."""

import contextlib

from redis.exceptions import ResponseError

from dispatcher.errors import RedisUnusable
from dispatcher.store.core import Store


async def describe(store: Store) -> dict[str, str]:
    """The fields of INFO, and `appendfsync` and `save`, as far as the server will tell.

    Managed services often refuse CONFIG, and an ACL may refuse INFO.
    """
    facts: dict[str, str] = {}
    with contextlib.suppress(ResponseError, RedisUnusable):
        info = await store.link.send(("INFO",))
        fields = (line.partition(":") for line in info.decode(errors="replace").splitlines())
        facts |= {name: value for name, colon, value in fields if colon}
    with contextlib.suppress(ResponseError, RedisUnusable):
        config = [
            each.decode()
            for each in await store.link.send(("CONFIG", "GET", "appendfsync", "save"))
        ]
        facts |= zip(config[::2], config[1::2], strict=True)
    return facts
