"""A loopback TCP proxy that breaks on request.

It runs on a thread of its own, so it keeps working while a test blocks its event loop.
"""

import asyncio
import threading
from dataclasses import dataclass, field

from tests.support.servers import HOST, free_port


@dataclass
class _Trap:
    marker: bytes
    hang_up: bool
    in_reply: bool
    sprung: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False)
class _Connection:
    client: asyncio.StreamWriter
    server: asyncio.StreamWriter
    is_silent: bool
    trap: _Trap | None = None

    def drop(self):
        self.client.transport.abort()
        self.server.transport.abort()


class Proxy:
    """`with Proxy(server.port) as proxy:`, then connect to `proxy.url`."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.port = free_port()
        self.url = f"redis://{HOST}:{self.port}/0"
        self.replies_lost = 0
        self._connections = set()
        self._traps = []
        self._is_silent = self._is_refusing = False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def drop_connections(self):
        """Reset every open connection. New ones work."""
        self._call(lambda: [connection.drop() for connection in self._connections])

    def refuse(self):
        """Reset every connection, open or new, until `heal`."""
        self._is_refusing = True
        self.drop_connections()

    def go_silent(self):
        """Pass no byte and close nothing, until `heal`. Connections that saw it stay silent."""
        self._is_silent = True
        self._call(lambda: [setattr(x, "is_silent", True) for x in self._connections])

    def heal(self):
        self._is_silent = self._is_refusing = False

    def lose_reply(self, marker=b"", *, hang_up=True, in_reply=False):
        """Let the server answer the next request that holds `marker`, and lose that answer.

        With `in_reply`, it is the answer that must hold `marker`.
        Then the connection is reset or, without `hang_up`, left silent. Returns a
        `threading.Event` that is set once it has happened. A NOSCRIPT answer does not count,
        since the request had no effect.
        """
        trap = _Trap(marker.encode() if isinstance(marker, str) else marker, hang_up, in_reply)
        self._call(lambda: self._traps.append(trap))
        return trap.sprung

    def __enter__(self):
        self._thread.start()
        self._listener = self._run(asyncio.start_server(self._serve, HOST, self.port))
        return self

    def __exit__(self, *exception):
        self._run(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _shut_down(self):
        self._listener.close()
        self._is_refusing = True
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for connection in self._connections:
                connection.drop()
            await asyncio.wait(tasks, timeout=0.05)

    async def _serve(self, requests, client):
        try:
            if self._is_refusing:
                raise ConnectionRefusedError
            replies, server = await asyncio.open_connection(HOST, self.target_port)
        except OSError:
            client.transport.abort()
            return
        connection = _Connection(client, server, self._is_silent)
        self._connections.add(connection)
        await asyncio.gather(
            self._pump(connection, requests, server, self._passes_request),
            self._pump(connection, replies, client, self._passes_reply),
        )
        self._connections.discard(connection)

    async def _pump(self, connection, source, sink, passes):
        try:
            while data := await source.read(1 << 18):
                if not connection.is_silent and passes(connection, data):
                    sink.write(data)
                    await sink.drain()
        except OSError:
            pass
        if sink is connection.server or not connection.is_silent:
            connection.client.close()
            connection.server.close()

    def _passes_request(self, connection, data):
        if connection.trap is None:
            connection.trap = self._take_trap(data, in_reply=False)
        return True

    def _passes_reply(self, connection, data):
        trap, connection.trap = connection.trap or self._take_trap(data, in_reply=True), None
        if trap is None:
            return True
        if data.startswith(b"-NOSCRIPT"):
            self._traps.append(trap)
            return True
        connection.is_silent = True
        if trap.hang_up:
            connection.drop()
        self.replies_lost += 1
        trap.sprung.set()
        return False

    def _take_trap(self, data, *, in_reply):
        for trap in self._traps:
            if trap.in_reply == in_reply and trap.marker in data:
                self._traps.remove(trap)
                return trap
        return None

    def _call(self, function):
        async def call():
            function()

        self._run(call())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
