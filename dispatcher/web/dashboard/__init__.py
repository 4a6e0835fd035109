"""The dashboard: static pages on top of the JSON API, and the few routes that only they need."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse

from dispatcher.client import Client


def mount(api: FastAPI, client: Client) -> None:
    @api.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(Path(__file__).parent / "assets" / "index.html")
