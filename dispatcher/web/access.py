"""Who may call: whoever has a token or, when there is none, programs on this machine.

The read token allows GET and HEAD, so no route may change anything by those.

A web page is a program on this machine too. It can send a POST to any address without asking, and
by re-pointing its own host name at 127.0.0.1 it can read the answers as well. It cannot forge
`Origin`, `Sec-Fetch-Site` or `Host`, so those are what is checked.
"""

import hashlib
import hmac
import ipaddress
import re
from dataclasses import asdict, dataclass

from pydantic import SecretStr
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dispatcher.features import Client
from dispatcher.runtime import runtime_of
from dispatcher.web.problems import Refusal

# These hold no data, and probes and browsers ask for them without a token.
_OPEN_PATHS = {"/", "/healthz", "/readyz", "/openapi.json"}
_STATIC_FILES = "/dashboard/assets/"
_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[0-9a-z.-]+))(?::\d+)?")
_SAFE_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    # In a frame, another origin could have the user click the dashboard's buttons.
    "x-frame-options": "DENY",
}


@dataclass(frozen=True, repr=False)
class Tokens:
    full: str | None
    read: str | None

    def __bool__(self) -> bool:
        return bool(self.full or self.read)


def find_tokens(client: Client, full: str | None = None, read: str | None = None) -> Tokens:
    """Those that are given, or else the client's. Raises `ValueError` for an unusable one."""
    settings = runtime_of(client).settings
    tokens = Tokens(
        _checked(full, settings.token, "The token (DISPATCHER_TOKEN)"),
        _checked(read, settings.read_token, "The read token (DISPATCHER_READ_TOKEN)"),
    )
    if tokens.read and tokens.read == tokens.full:
        raise ValueError(
            "DISPATCHER_READ_TOKEN is the same as DISPATCHER_TOKEN, so its holders could do "
            "everything. Give it a value of its own."
        )
    return tokens


def _checked(given: str | None, setting: SecretStr | None, name: str) -> str | None:
    if given is None:
        if setting is None:
            return None
        given = setting.get_secret_value()
    # A secret read from a file often ends with a newline, which no header can carry.
    token = given.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError(
            f"{name} must be printable ASCII and not blank. "
            "`openssl rand -hex 32` makes a good one."
        )
    return token


def is_loopback(address: str) -> bool:
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return False
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def route_path(scope: Scope) -> str:
    """The path without the prefix under which the app may be mounted."""
    path: str = scope["path"]
    prefix = scope.get("root_path", "")
    return path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path


class AccessGuard:
    """Closed by default: a route that is added later is guarded without being named here."""

    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app = app
        self._digests = {
            access: _digest(token) for access, token in asdict(tokens).items() if token
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        access = self._access_of(Headers(scope=scope))

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SAFE_HEADERS.items():
                    headers.setdefault(name, value)
                if access:  # by which the dashboard knows whether to offer its buttons
                    headers["dispatcher-access"] = access
            await send(message)

        refusal = self._refusal(scope, access)
        return await (refusal.response() if refusal else self._app)(scope, receive, send_safely)

    def _access_of(self, headers: Headers) -> str | None:
        """Which token the caller has: "full", "read" or none."""
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        digest = _digest(offered.strip())
        fitting = (name for name, own in self._digests.items() if hmac.compare_digest(digest, own))
        return next(fitting, None)

    def _refusal(self, scope: Scope, access: str | None) -> Refusal | None:
        path, only_looks = route_path(scope), scope.get("method") in ("GET", "HEAD")
        if "\n" in path:  # the router would drop a final one, and act on a different id
            return Refusal(404, "not_found", "No path or id holds a line break.")
        is_open = path in _OPEN_PATHS or path.startswith(_STATIC_FILES)
        if access == "full" or (only_looks and (is_open or access == "read")):
            return None
        if access == "read":
            message = "The read token allows only looking. To act, send DISPATCHER_TOKEN."
            return Refusal(403, "read_only", message)
        if self._digests:
            name = "DISPATCHER_TOKEN" if "full" in self._digests else "DISPATCHER_READ_TOKEN"
            message = f"Send the server's {name} in the header `Authorization: Bearer TOKEN`."
            return Refusal(401, "unauthorized", message, headers={"www-authenticate": "Bearer"})
        if stranger := _describe_stranger(scope, Headers(scope=scope)):
            mend = "Set DISPATCHER_TOKEN on the server, and send it as a bearer token."
            return Refusal(403, "forbidden", f"With no token, {stranger} is refused. {mend}")
        return None


def _digest(token: str) -> bytes:
    """Digests have one length, so comparing them does not give away the token's."""
    return hashlib.sha256(token.encode()).digest()


def _describe_stranger(scope: Scope, headers: Headers) -> str | None:
    if (peer := scope.get("client")) and not is_loopback(peer[0]):
        return "a request from another machine"
    host = headers.get("host", "").lower()
    found = _HOST.fullmatch(host)
    name = (found["ipv6"] or found["name"]) if found else ""
    if name != "localhost" and not is_loopback(name):
        return "a Host other than localhost or a loopback address"
    own_origin = f"{scope['scheme']}://{host}"
    site = headers.get("sec-fetch-site", "none")
    if headers.get("origin", own_origin) != own_origin or site not in ("none", "same-origin"):
        return "a request from a page of another origin"
    return None
