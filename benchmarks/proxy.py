"""A loopback TCP proxy that holds each request for a fixed time, to stand in for a network.

Usage: `python -m benchmarks.proxy LISTEN_PORT REDIS_PORT SECONDS`. It does without asyncio, whose
timers round up to whole milliseconds.
"""

import select
import selectors
import socket
import sys
import time
from collections import deque
from contextlib import suppress


def _deliver(target: socket.socket, data: bytes) -> None:
    with suppress(OSError):
        if data:
            target.sendall(data)
        else:
            target.shutdown(socket.SHUT_WR)


def serve(port: int, redis_port: int, delay: float) -> None:
    listener = socket.create_server(("127.0.0.1", port), backlog=512)
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    held: deque[tuple[float, socket.socket, bytes]] = deque()
    while True:
        # Only select() takes a timeout finer than a millisecond, so it waits on the selector.
        timeout = max(0.0, held[0][0] - time.monotonic()) if held else None
        select.select([selector], [], [], timeout)
        for key, _ in selector.select(0):
            if key.fileobj is listener:
                client, _ = listener.accept()
                server = socket.create_connection(("127.0.0.1", redis_port))
                for source, target in (client, server), (server, client):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    selector.register(source, key.events, (source, target, source is client))
                continue
            source, target, is_request = key.data
            try:
                data = source.recv(1 << 16)
            except OSError:
                data = b""
            if not data:
                selector.unregister(source)
            if is_request:
                held.append((time.monotonic() + delay, target, data))
            else:
                _deliver(target, data)
        while held and held[0][0] <= time.monotonic():
            _deliver(*held.popleft()[1:])


if __name__ == "__main__":
    serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
