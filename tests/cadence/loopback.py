"""A JSON server on a free loopback port, for the tests of clients of outside APIs."""

import json
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: object


@dataclass
class Reply:
    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


class Loopback(ABC):
    def __init__(self):
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    @abstractmethod
    def handle(self, request):
        """The `Reply` to one request."""

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(
            self.command,
            url.path,
            dict(parse_qsl(url.query)),
            self.headers,
            json.loads(sent or "0"),
        )
        self.server.owner.requests.append(request)
        reply = self.server.owner.handle(request)
        payload = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(payload)}
        with suppress(ConnectionError):  # Some tests kill the client on purpose.
            self.send_response_only(reply.status)
            for name, value in (headers | reply.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)

    do_POST = do_PUT = do_GET
