"""The real sentry-sdk, with a transport that keeps events in memory. CI runs versions 2 and 3."""

import json
import re

from tests.support.programs import ROOT

PROGRAM = """
import asyncio, json, logging, sentry_sdk
from sentry_sdk.integrations.logging import LoggingIntegration
from sentry_sdk.transport import Transport
from dispatcher import Dispatcher

events = []

class InMemory(Transport):
    def capture_envelope(self, envelope):
        events.extend(filter(None, [envelope.get_event()]))

is_third = sentry_sdk.VERSION.startswith("3.")
integrations = [LoggingIntegration(event_level=logging.ERROR)] if is_third else []
sentry_sdk.init("http://key@127.0.0.1:1/1", transport=InMemory, integrations=integrations)
app = Dispatcher()

{recipe}

@app.task(retries=1, backoff=0)
async def on_the_loop(ctx):
    sentry_sdk.add_breadcrumb(message=ctx.task_name)
    raise KeyError("lost")

@app.task(retries=0)
def in_a_thread(ctx):
    sentry_sdk.add_breadcrumb(message=ctx.task_name)
    raise OSError("down")

async def main():
    async with app:
        await on_the_loop.enqueue(), await in_a_thread.enqueue()
        await app.run_until_idle()

asyncio.run(main())
print(json.dumps(events, default=str))
"""


async def events_with(processes, recipe):
    program = processes.python("-c", PROGRAM.format(recipe=recipe))
    assert await program.wait() == 0, program
    events = json.loads(program.stdout)
    errors = [event["exception"]["values"][-1] for event in events]
    raised_in = [(x["type"], x["stacktrace"]["frames"][-1]["function"]) for x in errors]
    assert sorted(raised_in) == [("KeyError", "on_the_loop"), ("OSError", "in_a_thread")]
    return events


async def test_a_failed_run_is_one_exception_event_with_frames(processes):
    events = await events_with(processes, "")

    assert {event["logentry"]["message"] for event in events} == {'{"event":"run_failed"%s'}


async def test_the_manuals_recipe_gives_each_run_a_scope_of_its_own(processes):
    page = (ROOT / "docs/middleware.md").read_text()
    (recipe,) = (code for code in re.findall(r"(?s)```python\n(.*?)```", page) if "sentry" in code)

    events = await events_with(processes, recipe)

    for event in events:
        crumbs = {crumb.get("message") for crumb in event["breadcrumbs"]["values"]}
        assert crumbs & {"on_the_loop", "in_a_thread"} == {event["tags"]["task"]}
