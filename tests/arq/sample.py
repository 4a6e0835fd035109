"""The app that worker processes run, in the tests that kill them."""

import asyncio
import os

from dispatcher import Dispatcher

app = Dispatcher()

if os.environ["BRIDGE"] == "outbound":
    app.arq_task("gated", queue=os.environ["QUEUE"])
else:
    app.accept_arq(os.environ["QUEUE"], poll_delay="20ms")


async def hang(ctx):
    await asyncio.Event().wait()


app.task(name="again")(hang)
app.task(name="once", delivery="at-most-once")(hang)
app.task(name="echo", timeout="3s")(hang)
