"""The dashboard: static pages on top of the JSON API, and the few routes that only they need."""

import hashlib
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath

from fastapi import FastAPI, HTTPException, Request, Response

from dispatcher.features import Client
from dispatcher.web.dashboard import board, cadence, runs, schedule_forms, schedules, tasks

# Not left to `mimetypes`: some hosts call JavaScript plain text, and browsers then refuse it.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # With Trusted Types required and none defined, the browser refuses to parse a string as HTML.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "same-origin",
    # Always revalidated, so that an upgrade never mixes the modules of two releases.
    "Cache-Control": "no-cache",
}


def mount(api: FastAPI, client: Client) -> None:
    """Add the page at `/`, its files at `/dashboard/assets`, and its data at `/dashboard/api`."""
    assets = _read_folder(files(__name__) / "assets")

    @api.get("/dashboard/assets/{name:path}", include_in_schema=False)
    async def asset(name: str, request: Request) -> Response:
        if name not in assets:
            raise HTTPException(404, "The dashboard has no such file.")
        headers = _HEADERS | {"ETag": f'"{hashlib.sha256(assets[name]).hexdigest()[:20]}"'}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(assets[name], 200, headers, _MEDIA_TYPES[PurePath(name).suffix])

    @api.get("/", include_in_schema=False)
    async def page(request: Request) -> Response:
        return await asset("index.html", request)

    for part in (board, cadence, runs, schedule_forms, schedules, tasks):
        api.include_router(part.routes(client), prefix="/dashboard/api", include_in_schema=False)


def _read_folder(folder: Traversable, prefix: str = "") -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    for entry in folder.iterdir():
        if entry.is_dir():
            found |= _read_folder(entry, f"{prefix}{entry.name}/")
        elif PurePath(entry.name).suffix in _MEDIA_TYPES:
            found[prefix + entry.name] = entry.read_bytes()
    return found
