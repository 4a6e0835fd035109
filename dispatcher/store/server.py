"""What Redis says about itself, and what it allows."""

import contextlib

from redis.exceptions import ResponseError

from dispatcher.errors import RedisUnusable
from dispatcher.store.core import Store
from dispatcher.store.refusals import COMMAND_REFUSED

SCRIPT_COMMANDS = """
    TIME DEL EXISTS GET MGET PERSIST PEXPIRE PTTL SET TYPE UNLINK
    HDEL HEXISTS HGET HGETALL HINCRBY HKEYS HLEN HMGET HRANDFIELD HSCAN HSET HSETNX HSTRLEN HVALS
    LLEN LPOP LPOS LPUSH LRANGE LREM LSET LTRIM RPUSH
    SADD SCARD SISMEMBER SMEMBERS SPOP SRANDMEMBER SREM SSCAN
    ZADD ZCARD ZCOUNT ZINTER ZMSCORE ZRANGE ZRANGEBYLEX ZRANK ZREM ZREMRANGEBYRANK
    ZREMRANGEBYSCORE ZREVRANGE ZREVRANGEBYLEX ZREVRANK ZSCAN ZSCORE
    XADD XDEL XLEN XRANGE XREVRANGE XTRIM
""".split()  # noqa: SIM905
"""All that the scripts need. A test checks it against their text and the manual's user."""

_BRIEFLY = 0.001
_PATIENCE = 1.0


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


async def try_a_write(store: Store) -> None:
    """Raises what any write would, if Redis refuses it or too few replicas confirm it."""
    await store.call("try_commands", {"commands": []}, writes=True, patience=_PATIENCE)


async def find_refused_commands(store: Store) -> list[str]:
    """Raises as `try_a_write` does."""
    request = {"commands": SCRIPT_COMMANDS}
    reply = await store.call("try_commands", request, writes=True, patience=_PATIENCE)
    errors = dict(reply.answer["errors"])
    refused = [command for command, text in errors.items() if COMMAND_REFUSED.search(text)]
    absent = store.key("absent")
    for command in (
        ("BZPOPMIN", absent, _BRIEFLY),
        ("BLMPOP", _BRIEFLY, 1, absent, "LEFT"),
        ("XREAD", "STREAMS", absent, 0),
    ):
        try:
            await store.read(command)
        except RedisUnusable:
            refused.append(command[0])
    return sorted(refused)
