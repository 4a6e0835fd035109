"""Samples this host's load, memory and disk."""

import psutil
from pydantic import BaseModel

from dispatcher import Context, Dispatcher


class HostSample(BaseModel):
    load: float
    """Runnable processes for each core, over the last minute."""
    memory_percent: float
    disk_percent: float


def read_host() -> HostSample:
    return HostSample(
        load=round(psutil.getloadavg()[0] / (psutil.cpu_count() or 1), 2),
        memory_percent=psutil.virtual_memory().percent,
        disk_percent=psutil.disk_usage(".").percent,
    )


def register(app: Dispatcher) -> None:
    @app.task(retries=0, timeout="10s")
    def sample_host(ctx: Context) -> HostSample:
        sample = read_host()
        ctx.log.info("host sampled", extra=sample.model_dump())
        return sample
