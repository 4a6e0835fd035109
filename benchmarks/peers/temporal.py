"""Temporal's development server, with local activities, which are its quickest steps."""

import asyncio
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.tally import mark


@activity.defn
async def step(index: int) -> int:
    return mark(index)


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, first: int, steps: int) -> None:
        for index in range(first, first + steps):
            await workflow.execute_local_activity(
                step, index, start_to_close_timeout=timedelta(minutes=1)
            )


async def work(address: str, runs: int, steps: int, at_once: int) -> None:
    client, firsts = await Client.connect(address), iter(range(0, runs * steps, steps))

    async def one_after_another() -> None:
        for first in firsts:
            await client.execute_workflow(
                Steps.run, args=[first, steps], id=str(first), task_queue="bench"
            )

    async with Worker(
        client,
        task_queue="bench",
        workflows=[Steps],
        activities=[step],
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        await asyncio.gather(*(one_after_another() for _ in range(at_once)))
