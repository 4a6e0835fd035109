"""Turns an outage of Redis into a quick 503.

The library waits out an outage for up to 30 s, which is longer than most HTTP callers will. A plain
deadline would also cut off requests that are rightly slow, such as long polls. So a request that
lingers has Redis probed, and is given up only if the probe fails.
"""

import asyncio
import time

from starlette.types import ASGIApp, Receive, Scope, Send

from dispatcher.errors import DispatcherError, OutcomeUnknown, RedisUnavailable
from dispatcher.features import Client
from dispatcher.runtime import runtime_of
from dispatcher.web.access import route_path

_PROBE_AFTER_SECONDS = 1.5
_PROBE_TIMEOUT_SECONDS = 2.5


class RedisProbe:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._asking: asyncio.Task[bool] | None = None
        self._answered_at = -_PROBE_AFTER_SECONDS

    async def answers(self) -> bool:
        """Those who ask at one time share one call."""
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._ask())
        return await asyncio.shield(self._asking)

    async def until_it_fails(self) -> None:
        while True:
            await asyncio.sleep(_PROBE_AFTER_SECONDS)
            is_stale = time.monotonic() - self._answered_at >= _PROBE_AFTER_SECONDS
            if is_stale and not await self.answers():
                return

    async def _ask(self) -> bool:
        try:
            async with asyncio.timeout(_PROBE_TIMEOUT_SECONDS):
                await runtime_of(self._client).store.call("clock", patience=0)
        except (DispatcherError, TimeoutError):
            return False
        self._answered_at = time.monotonic()
        return True


class OutageGuard:
    def __init__(self, app: ASGIApp, probe: RedisProbe) -> None:
        self._app = app
        self._probe = probe

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A scrape reports an outage itself, as a metric.
        if scope["type"] != "http" or route_path(scope) == "/metrics":
            return await self._app(scope, receive, send)
        deadline = asyncio.timeout(None)
        try:
            async with deadline:
                watch = asyncio.create_task(self._expire_in_an_outage(deadline))
                try:
                    return await self._app(scope, receive, send)
                finally:
                    watch.cancel()
        except TimeoutError:
            if not deadline.expired():
                raise
        if scope["method"] in ("GET", "HEAD"):
            raise RedisUnavailable("Redis does not answer. Try again shortly.")
        raise OutcomeUnknown(
            "Redis does not answer, and may or may not have applied this request. "
            "An enqueue or a publish that has a key is safe to send again."
        )

    async def _expire_in_an_outage(self, deadline: asyncio.Timeout) -> None:
        await self._probe.until_it_fails()
        deadline.reschedule(0)
