"""Waiting on arq's jobs."""

from tests.support.waiting import PATIENCE, eventually

QUICKLY = {"timeout": PATIENCE, "poll_delay": 0.01}


async def reaches(job_or_run, status):
    async def has_reached():
        assert await job_or_run.status() == status
        return True

    await eventually(has_reached)
