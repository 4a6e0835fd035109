"""`python -m chaos.editor ID` makes a monthly schedule, cancels its next slot, and edits it."""

import asyncio
import sys

from chaos.history import record
from chaos.workload import app
from tests.support.waiting import eventually


async def cancel_and_edit(id: str) -> None:
    await app.schedules.put(id, "tick", cron="@monthly")
    for slot in await eventually(lambda: app.runs.list(status="waiting", task="tick", schedule=id)):
        record("cancel", run=slot.id)
        await (await app.runs.get(slot.id)).cancel()
    await app.schedules.put(id, "tick", every="1s")
    record("active", schedule=id)


if __name__ == "__main__":
    asyncio.run(cancel_and_edit(sys.argv[1]))
