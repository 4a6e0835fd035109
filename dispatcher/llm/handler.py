"""The handler of an agent that has a model instead of code."""

from collections.abc import Awaitable, Callable, Sequence

from pydantic import BaseModel

from dispatcher.context import Context
from dispatcher.errors import MissingExtra


def model_handler(
    *,
    name: str,
    model: object,
    instructions: str | None,
    consumes: Sequence[type[BaseModel]],
    publishes: Sequence[type[BaseModel]],
    scheduled: bool,
) -> Callable[[Context], Awaitable[list[BaseModel]]]:
    """Check the declaration and build its handler. No API key is needed until it runs."""
    try:
        from dispatcher.llm.runner import Runner
    except ImportError as error:
        raise MissingExtra(f"The model-run agent {name!r}", "llm") from error
    if not publishes:
        raise ValueError(
            f"Agent {name!r} is run by a model, so it needs .publishes(): the type of its answer."
        )
    runner = Runner(name, model, instructions or f"You are the agent {name!r}.", publishes)

    async def run_model(ctx: Context) -> list[BaseModel]:
        def record(usage: object, seconds: float) -> None:
            ctx.record_usage(usage, model=runner.model_name, took=seconds)

        inputs = await ctx.aget_artifacts() if scheduled else ctx.artifacts
        if scheduled and consumes and not inputs:
            return []
        return [await runner.run(inputs, record)]

    return run_model
