"""The app of test_restart.py."""

from dispatcher import Cadence, Dispatcher

app = Dispatcher()


@app.task
async def idle(ctx):
    pass


@app.task
async def follow(ctx):
    if ctx.timer_iteration == 0:
        ctx.schedule_followup(delay_seconds="1h", reason="look again")


@app.task
async def watch(ctx):
    if ctx.timer_iteration == 0:
        ctx.track(ctx.enqueue("elsewhere"))
    return [wake.run_id for wake in ctx.wakes]


app.schedule("idle", idle, cadence=Cadence(idle_ladder=["10ms", "20ms", "2h", "3h"]))
app.schedule("follow", follow, interval="1d")
app.schedule("watch", watch, cadence=Cadence())
