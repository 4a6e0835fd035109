"""Watches a folder, and takes the checksum of each file that changes."""

import asyncio
import hashlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dispatcher import Context, Cursor, Dispatcher

# File times can lag the clock, so each look overlaps the last. The runs' keys drop the repeats.
_OVERLAP = timedelta(seconds=2)
_ANNOUNCED = 5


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
    async def find_changes(ctx: Context, folder: str = ".") -> int:
        started = datetime.now(UTC)
        cursor = await ctx.store.aget(folder, Cursor(resource_id=folder), model=Cursor)
        since = (cursor.last_checked_at - _OVERLAP).timestamp() if cursor.last_checked_at else 0
        found = 0
        for path, changed_ns in await asyncio.to_thread(list, _changed_files(folder, since)):
            # Not ctx.enqueue: the cursor is saved at once, so the runs must exist before it moves.
            version = hashlib.sha256(f"{changed_ns}:{path}".encode()).hexdigest()
            run = await checksum.options(key=version).enqueue(path, announce=found < _ANNOUNCED)
            found += not run.duplicate
        await ctx.store.aset(folder, cursor.model_copy(update={"last_checked_at": started}))
        ctx.log.info("looked for changes", extra={"folder": folder, "changed": found})
        return found


def _changed_files(folder: str, since: float) -> Iterator[tuple[str, int]]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        for path in (Path(parent, name) for name in sorted(names)):
            try:
                status = path.stat()
            except OSError:  # deleted meanwhile, or a dangling link
                continue
            # ctime also moves when a file is renamed, or restored with an old mtime.
            if status.st_ctime >= since and path.is_file() and str(path).isprintable():
                yield str(path), status.st_ctime_ns
