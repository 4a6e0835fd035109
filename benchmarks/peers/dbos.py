"""DBOS on PostgreSQL: workflows that are started in process, which is its quickest way."""

import asyncio

from dbos import DBOS

from benchmarks.tally import mark


@DBOS.step()
async def step(index: int) -> int:
    return mark(index)


@DBOS.workflow()
async def workflow(first: int, steps: int) -> None:
    for index in range(first, first + steps):
        await step(index)


async def work(url: str, runs: int, steps: int, at_once: int) -> None:
    config = {"name": "bench", "system_database_url": url, "log_level": "WARNING"}
    DBOS(config=config | {"run_admin_server": False})
    DBOS.launch()
    firsts = iter(range(0, runs * steps, steps))

    async def one_after_another() -> None:
        for first in firsts:
            await workflow(first, steps)

    await asyncio.gather(*(one_after_another() for _ in range(at_once)))
