"""Watches a folder, and publishes a manifest with the checksums of the files that change."""

import hashlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import BaseModel

from dispatcher import Context, Cursor, Dispatcher

_FILES_IN_A_LOOK = 1000
_ANNOUNCED = 5


class Manifest(BaseModel):
    folder: str
    checksums: dict[str, str]
    """By path."""


class Changes(BaseModel):
    paths: list[str]
    until: datetime


def register(app: Dispatcher) -> None:
    @app.task(timeout="1m")
    def checksum(ctx: Context, path: str, announce: bool = True) -> str | None:
        try:
            with open(path, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        except FileNotFoundError:  # deleted since it was seen
            return None
        if announce:
            ctx.log.info("checksum taken", extra={"path": path, "sha256": digest[:16]})
        return digest

    @app.task(timeout="2m")
    async def find_changes(ctx: Context, folder: str = ".", settle_seconds: float = 2) -> int:
        """File times can lag the clock, so the last `settle_seconds` are left to the next look."""

        def look() -> Changes:
            cursor = ctx.store.get(folder, Cursor(resource_id=folder), model=Cursor)
            until = datetime.now(UTC) - timedelta(seconds=settle_seconds)
            return _changes(folder, cursor.last_checked_at, until)

        changes = await ctx.step("look", look)
        arguments = [{"path": x, "announce": n < _ANNOUNCED} for n, x in enumerate(changes.paths)]
        # One file that cannot be read must not keep the cursor from moving.
        digests = await ctx.map(checksum, arguments, return_exceptions=True)
        read = {x: y for x, y in zip(changes.paths, digests, strict=True) if isinstance(y, str)}
        if read:
            ctx.publish(Manifest(folder=folder, checksums=read))
        # The manifest commits with this step, and a run that dies in it comes back to it.
        cursor = Cursor(resource_id=folder, last_checked_at=changes.until)
        await ctx.step("move the cursor", ctx.store.aset, folder, cursor)
        said = "manifest published" if read else "looked for changes"
        ctx.log.info(said, extra={"folder": folder, "changed": len(read)})
        return len(read)


def _changes(folder: str, since: datetime | None, until: datetime) -> Changes:
    """The oldest changes first, if there are more than one look takes."""
    found = sorted(x for x in _files(folder) if (since is None or x[0] > since) and x[0] <= until)
    if len(found) > _FILES_IN_A_LOOK:
        until = found[_FILES_IN_A_LOOK][0]
    return Changes(paths=[path for changed, path in found if changed <= until], until=until)


def _files(folder: str) -> Iterator[tuple[datetime, str]]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        for path in (Path(parent, name) for name in names):
            try:
                status = path.stat()
            except OSError:  # deleted meanwhile, or a dangling link
                continue
            # ctime also moves when a file is renamed, or restored with an old mtime.
            if path.is_file() and str(path).isprintable():
                yield datetime.fromtimestamp(status.st_ctime, UTC), str(path)
