"""What the stock arq worker executes. Nothing here knows of Dispatcher.

The app reaches it through `app.arq_task("measure_folder")`.
"""

import asyncio
import contextlib
import os
from typing import Any

from arq.connections import RedisSettings


async def measure_folder(ctx: dict[str, Any], folder: str = ".") -> dict[str, int]:
    return await asyncio.to_thread(_measure, folder)


def _measure(folder: str) -> dict[str, int]:
    if not os.path.isdir(folder):
        raise NotADirectoryError(folder)
    files = size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # deleted meanwhile
                size += os.lstat(os.path.join(parent, name)).st_size
                files += 1
    return {"files": files, "bytes": size}


class WorkerSettings:
    functions = (measure_folder,)
    redis_settings = RedisSettings.from_dsn(os.environ.get("DISPATCHER_URL") or "redis://localhost")
    allow_abort_jobs = True
    health_check_interval = 10
    job_completion_wait = 25
