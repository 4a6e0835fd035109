"""Notices changes to an app's code and task files, for `dev --reload`."""

import asyncio
import contextlib
import importlib.util
import logging
from pathlib import Path

import watchfiles

from dispatcher.logs import log_event

_SUFFIXES = ".py", ".yaml", ".yml"
_NOT_OURS = {"__pycache__", "node_modules", "site-packages"}
_FILES_NAMED = 5


async def watch_sources(folder: Path, changed: asyncio.Event) -> None:
    """Sets `changed` at each change under `folder`. Runs until cancelled."""
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    log_event(logging.INFO, "watching", folder=str(folder))

    def is_source(change: watchfiles.Change, path: str) -> bool:
        # Only what lies under the folder is judged: the project may itself be in a hidden one.
        parts = Path(path.removeprefix(str(folder))).parts
        return path.endswith(_SUFFIXES) and not any(x[0] == "." or x in _NOT_OURS for x in parts)

    async for changes in watchfiles.awatch(
        folder, watch_filter=is_source, ignore_permission_denied=True
    ):
        paths = sorted({path for _, path in changes})
        for path in paths:
            _forget_bytecode(path)
        log_event(logging.INFO, "reloading", changed=paths[:_FILES_NAMED])
        changed.set()


def _forget_bytecode(path: str) -> None:
    """Python would not notice an edit that keeps the file's size and second."""
    if path.endswith(".py"):
        with contextlib.suppress(OSError):
            Path(importlib.util.cache_from_source(path)).unlink()
