"""The app that both releases run, and a client of release 1: `python -m … 'await app.status()'`."""

import asyncio
import os
import sys

from dispatcher import Dispatcher

app = Dispatcher()


@app.task
async def gated(ctx, gate: str) -> str:
    while not os.path.exists(gate):  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.02)
    return str(ctx.fire_time)


async def main(expression):
    scope = {"app": app}
    exec(f"async def call(): return {expression}", scope)
    async with app:
        print(await scope["call"]())


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
