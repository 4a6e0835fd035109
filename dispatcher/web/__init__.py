"""The HTTP API and the dashboard. Importing this without the `web` extra raises `MissingExtra`."""

from dispatcher.errors import MissingExtra

try:
    import fastapi  # noqa: F401
    import uvicorn  # noqa: F401
except ImportError:
    raise MissingExtra("The HTTP API", "web") from None

from dispatcher.web.api import create_app
from dispatcher.web.server import serve_web

__all__ = ["create_app", "serve_web"]
