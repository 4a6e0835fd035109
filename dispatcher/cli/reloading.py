"""`dev --reload`: the app runs in a child, which is replaced when its source changes.

The parent holds Redis and the dashboard. It never imports the app, so no mistake in the app's code
can end them. Each child tells it what the app needs, and is told where that is.
"""

import asyncio
import contextlib
import logging
import multiprocessing
import socket
import sys
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from dispatcher.cli.apps import load_app, point_at
from dispatcher.cli.children import drain_when_orphaned
from dispatcher.cli.devsetup import (
    has_dashboard,
    open_dashboard_port,
    serve_app,
    serve_dashboard,
    start_redis,
)
from dispatcher.cli.options import Level
from dispatcher.cli.output import reporting_errors
from dispatcher.cli.running import run_until_signalled
from dispatcher.cli.sources import watch_sources
from dispatcher.declare.registry import compile_all
from dispatcher.duty import run_together, stop_all
from dispatcher.features import Client
from dispatcher.logs import around_import, log_event
from dispatcher.runtime import runtime_of
from dispatcher.settings import Settings
from dispatcher.store.core import Store

_POLL_SECONDS = 0.05


class _Needs(NamedTuple):
    settings: Settings
    timezone: str
    has_dashboard: bool
    has_own_login: bool
    """Its `credentials` are an object, which cannot be sent to another process."""


class _Place(NamedTuple):
    url: str
    listener: socket.socket | None
    """Given if only the child can reach its Redis, and so has to serve the dashboard."""


@dataclass(frozen=True)
class AppProcess:
    name: str
    url: str | None
    namespace: str | None
    log_level: Level

    def __call__(self, parent: Connection) -> None:
        drain_when_orphaned()
        with contextlib.suppress(OSError):  # multiprocessing closes it, and `breakpoint` needs it
            sys.stdin = open(0, closefd=False)  # noqa: SIM115
        with reporting_errors(), contextlib.suppress(KeyboardInterrupt):
            self._run(parent)

    def _run(self, parent: Connection) -> None:
        with around_import(self.log_level):
            app = load_app(self.name, self.url, self.namespace)
        compile_all(runtime := runtime_of(app))
        settings = runtime.settings
        if has_own_login := not isinstance(settings.credentials, str | None):
            settings = settings.model_copy(update={"credentials": None})
        with parent:
            parent.send(_Needs(settings, runtime.timezone, has_dashboard(app), has_own_login))
            place: _Place = parent.recv()
        point_at(app, place.url)
        work = serve_app(app, place.listener, retire_all=settings.url is None)
        run_until_signalled(work, drain_ms=settings.drain)


class _Host:
    """What outlives each child. Its parts are made when a child first needs them."""

    def __init__(self, exits: contextlib.ExitStack, port: int) -> None:
        self._exits = exits
        self._port = port
        self._private_url: str | None = None
        self._listener: socket.socket | None = None
        self._needs: _Needs | None = None
        self._place: _Place | None = None
        self._dashboards: list[asyncio.Task[None]] = []

    async def place_for(self, needs: _Needs) -> _Place:
        if self._place is None or needs != self._needs:
            await self.stop_dashboard()
            self._needs, self._place = needs, self._arrange(needs)
        return self._place

    async def stop_dashboard(self) -> None:
        dashboards, self._dashboards = self._dashboards, []
        await stop_all(dashboards)

    def _arrange(self, needs: _Needs) -> _Place:
        if (url := needs.settings.url) is None:
            url = self._private_url = self._private_url or start_redis(self._exits)
        if not needs.has_dashboard:
            return _Place(url, None)
        if self._listener is None:
            self._listener = self._exits.enter_context(open_dashboard_port(self._port))
        if url.startswith("memory://") or (needs.has_own_login and url != self._private_url):
            return _Place(url, self._listener)
        self._dashboards.append(asyncio.create_task(_serve_without_app(needs, url, self._listener)))
        return _Place(url, None)


async def keep_reloading(process: AppProcess, port: int) -> None:
    """Runs until cancelled, which drains the child."""
    changed = asyncio.Event()

    async def replace_children(host: _Host) -> None:
        while True:
            changed.clear()
            await _run_until(changed, process, host)

    with contextlib.ExitStack() as exits:
        host = _Host(exits, port)
        try:
            # The watch begins first, so that no edit is missed while a child imports the app.
            await run_together([watch_sources(Path.cwd(), changed), replace_children(host)])
        finally:
            await host.stop_dashboard()


async def _run_until(changed: asyncio.Event, process: AppProcess, host: _Host) -> None:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=process, args=(theirs,))
    with theirs:
        child.start()

    async def ended() -> None:
        while child.is_alive():  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)

    async def attend() -> None:
        while not ours.poll():  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        with contextlib.suppress(EOFError, ConnectionError):  # it has ended, and said why
            ours.send(await host.place_for(ours.recv()))
        await ended()
        message = "the app has stopped, and starts again when a file changes"
        log_event(logging.ERROR, "waiting_for_change", message=message, code=child.exitcode)
        await changed.wait()

    with ours:
        try:
            await run_together([changed.wait(), attend()])
        finally:
            child.terminate()
            try:
                await ended()
            except asyncio.CancelledError:
                await ended()  # its Redis must outlast its drain
                raise


async def _serve_without_app(needs: _Needs, url: str, listener: socket.socket) -> None:
    client = Client(timezone=needs.timezone)
    runtime = runtime_of(client)
    runtime.settings = needs.settings.model_copy(update={"url": url})
    runtime.store = Store(runtime.settings)
    async with client:
        await serve_dashboard(client, listener)
