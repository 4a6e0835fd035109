"""An agent of twenty requests, for real workers."""

import os
from pathlib import Path

import pydantic_ai

from dispatcher import Context, Dispatcher
from dispatcher.llm import DispatcherDurability

app = Dispatcher(lease="1s")


def look_up(page: int) -> str:
    with Path(os.environ["TOOL_CALLS"]).open("a") as calls:
        print(page, file=calls)
    return f"page {page}"


agent = pydantic_ai.Agent(
    "openai-chat:small", name="researcher", tools=[look_up], capabilities=[DispatcherDurability()]
)


@app.task(executor=os.environ["EXECUTOR"] or None)
async def research(ctx: Context) -> str:
    return (await agent.run("Read it all.")).output
