"""From a model's name to its client, and the settings that a loop's requests need."""

import os
from datetime import timedelta
from typing import Any, cast

from pydantic_ai import RunContext
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.settings import CacheConfig, ModelSettings

from dispatcher.model.durations import to_millis

_FEWEST_OPENAI_TOKENS = 16


def check_name(agent: str, model: object) -> str:
    provider, _, name = model.partition("/") if isinstance(model, str) else ("", "", "")
    if not provider or not name:
        raise ValueError(
            f"Agent {agent!r}: the model must be text such as 'openai/gpt-4.1' (provider/name),"
            f" or a pydantic-ai Model or Agent; got {model!r}."
        )
    try:
        infer_provider_class(provider)
    except ValueError:
        raise ValueError(
            f"Agent {agent!r}: pydantic-ai knows no provider {provider!r}. For an OpenAI-compatible"
            f" server, write 'openai/{model}' and set OPENAI_BASE_URL."
        ) from None
    return f"{provider}/{name}"


def connect(model_name: str) -> Model:
    provider, _, name = model_name.partition("/")
    model = _connect_to_openai(name) if provider == "openai" else infer_model(f"{provider}:{name}")
    client = getattr(model, "client", None)
    if client is not None and hasattr(client, "max_retries"):
        # The provider's client would wait out a rate limit while holding a worker's slot.
        client.max_retries = 0
    return model


def _connect_to_openai(name: str) -> Model:
    from pydantic_ai.models import openai

    # Compatible servers speak chat completions, over which OpenAI's own reasoning models refuse.
    if os.environ.get("OPENAI_BASE_URL"):
        chat = openai.OpenAIChatModel(name)
        if not chat.profile.get("openai_chat_function_tools_require_reasoning_off"):
            return chat
    settings = openai.OpenAIResponsesModelSettings(openai_store=False)
    return openai.OpenAIResponsesModel(name, settings=settings)


def cached_for(lifetime: timedelta, run: RunContext[Any]) -> ModelSettings:
    """Asks for the shortest of the provider's lifetimes that is long enough, or for its longest."""
    own = (run.model_settings or {}).get("cache", True)
    offered = (
        run.model.profile.get("supported_cache_retentions") if isinstance(run.model, Model) else ()
    )
    if own is False or not offered:
        return {}
    needed = to_millis(lifetime, name="cache_ttl")
    enough = (each for each in offered if to_millis(each, name="retention") >= needed)
    cache = cast(CacheConfig, own.copy() if isinstance(own, dict) else {})
    cache["retention"] = next(enough, offered[-1])
    return {"cache": cache}


def shortest_answer(run: RunContext[Any]) -> ModelSettings:
    # A limit must exceed the allowance for thinking, and turning that off changes the prefix.
    if any(x for name, x in (run.model_settings or {}).items() if name.endswith("thinking")):
        return {}
    return {"max_tokens": 1 if run.model.system == "anthropic" else _FEWEST_OPENAI_TOKENS}
