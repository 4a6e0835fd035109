"""Reads the usage of one model call, whichever provider or library reported it.

They disagree on what "input" means: Anthropic and Bedrock leave cached tokens out of it, and the
others include them. The call has been paid for by now, so counts that make no sense together
are unknown, and not an error.
"""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pydantic.alias_generators import to_snake

from dispatcher.model.names import nearest
from dispatcher.money.usage import Charge, Usage

_PLAIN = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
_ONE_HOUR = "cache_write_1h_tokens"
_ANTHROPIC = (
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
)
_BEDROCK = ("input_tokens", "cache_read_input_tokens", "cache_write_input_tokens", "output_tokens")
_CAMEL_CASE = ("promptTokenCount", "inputTokens")
_ACCEPTED = (
    "Accepted: the `usage` of an Anthropic, OpenAI, Gemini or Bedrock response, or of pydantic-ai"
    " or LangChain (as an object or a dict); None if the provider sent none; or plain numbers"
    f" named {', '.join(_PLAIN)}, {_ONE_HOUR}."
)
# Far above any real call, and low enough that sums stay exact in the doubles of Redis's Lua.
_MOST_TOKENS = 10**12

# Where those who follow OpenAI put the cached part of a prompt: in its details, or beside them.
_READ = (
    *("cached_tokens", "cache_read", "priority_cache_read", "flex_cache_read"),
    *("cache_read_input_tokens", "prompt_cache_hit_tokens"),
)
_WRITTEN = ("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")


def read_charges(usage: object) -> list[Charge]:
    """A provider's usage object, or its JSON. No charges means that the usage is unknown."""
    if usage is None or isinstance(usage, Usage):
        return [] if usage is None else [Charge(usage)]
    charges = _by_shape(usage)
    found_cache = any(each.usage.prompt_tokens > each.usage.input_tokens for each in charges)
    # Cached tokens under a name that is not known here would be priced as uncached, or not at all.
    return charges if found_cache or not _mentions_cache(usage) else []


def read_counts(counts: Mapping[str, object]) -> Usage:
    """Plain numbers, where a misspelt name would otherwise count as zero."""
    for name in counts:
        if name not in (known := (*_PLAIN, _ONE_HOUR)):
            raise TypeError(f"Unknown token count {name!r}.{nearest(name, known)} {_ACCEPTED}")
    if _count(counts, _ONE_HOUR) > _count(counts, "cache_write_tokens"):
        raise ValueError(f"{_ONE_HOUR} is a part of cache_write_tokens, so it cannot be more.")
    return _disjoint(counts, _PLAIN, _count(counts, _ONE_HOUR))


def _by_shape(usage: object) -> list[Charge]:
    if isinstance(usage, Mapping) and any(name in usage for name in _CAMEL_CASE):
        usage = {to_snake(str(name)): value for name, value in usage.items()}
    if _has(usage, "prompt_tokens"):
        return _from_openai(usage, "prompt_tokens", "completion_tokens", "prompt_tokens_details")
    for details in ("input_tokens_details", "input_token_details"):
        if _has(usage, details):
            return _from_openai(usage, "input_tokens", "output_tokens", details)
    if _has(usage, "prompt_token_count"):
        return _from_gemini(usage)
    if _has(usage, "details") and _has(usage, "cache_read_tokens"):
        return _from_pydantic_ai(usage)
    if _has(usage, "cache_read_tokens") or _has(usage, "cache_write_tokens"):
        return _held_to_total(usage, Charge(_disjoint(usage, _PLAIN, _count(usage, _ONE_HOUR))))
    if _has(usage, "cache_write_input_tokens"):
        return _from_bedrock(usage)
    if any(_field(usage, name) is not None for name in ("input_tokens", "output_tokens")):
        return _from_anthropic(usage)
    whole = [name for name in ("usage", "usage_metadata", "usageMetadata") if _has(usage, name)]
    hint = f" Pass its `{whole[0]}`, not the whole response." if whole else ""
    raise TypeError(f"Unrecognised usage object: a {type(usage).__name__}.{hint} {_ACCEPTED}")


def _from_anthropic(usage: object) -> list[Charge]:
    def counts(part: object) -> Usage:
        return _disjoint(part, _ANTHROPIC, _one_hour(_field(part, "cache_creation")))

    searches = _count(_field(usage, "server_tool_use"), "web_search_requests")
    terms = {name: x for name in ("service_tier", "speed") if (x := _field(usage, name))}
    main = Charge(counts(usage), units={"web_searches": searches}, terms=terms)
    charges = _held_to_total(usage, main)
    # The counts at the top are those of the `message` iterations alone.
    for part in _field(usage, "iterations") or () if charges else ():
        match _field(part, "type"):
            case "message":
                pass
            case "compaction":
                charges.append(Charge(counts(part), terms=terms))
            case "advisor_message":
                charges.append(Charge(counts(part), model=str(_field(part, "model"))))
            case _:
                return []
    return charges


def _from_bedrock(usage: object) -> list[Charge]:
    writes = _field(usage, "cache_details") or ()
    one_hour = sum(_count(each, "inputTokens") for each in writes if _field(each, "ttl") == "1h")
    return _held_to_total(usage, Charge(_disjoint(usage, _BEDROCK, one_hour)))


def _from_openai(usage: object, prompt_name: str, output_name: str, within: str) -> list[Charge]:
    details = _field(usage, within)
    read = max(_count(place, name) for place in (details, usage) for name in _READ)
    one_hour = _one_hour(details) or _one_hour(_field(details, "cache_creation_token_details"))
    written = max(
        *(_count(place, name) for place in (details, usage) for name in _WRITTEN),
        _count(details, "cache_creation"),
        _count(details, "ephemeral_5m_input_tokens") + one_hour,
    )
    prompt, output = _count(usage, prompt_name), _count(usage, output_name)
    # What only the total has is cache that the prompt left out, or else the model's thinking.
    unlisted = max(_count(usage, "total_tokens") - prompt - output, 0)
    if unlisted == read + written:
        prompt += unlisted
    else:
        output += unlisted
    units = {
        "input_audio_tokens": _count(details, "audio_tokens"),
        "cache_audio_read_tokens": _count(_field(details, "cached_tokens_details"), "audio_tokens"),
        "output_audio_tokens": max(
            _count(_field(usage, name), "audio_tokens")
            for name in (f"{output_name}_details", "output_token_details")
        ),
    }
    return [Charge(_split(prompt, read, written, output, one_hour), units=units)]


def _from_gemini(usage: object) -> list[Charge]:
    prompt = _count(usage, "prompt_token_count") + _count(usage, "tool_use_prompt_token_count")
    output = _count(usage, "candidates_token_count") + _count(usage, "thoughts_token_count")
    output = max(output, _count(usage, "total_token_count") - prompt)
    return [Charge(_split(prompt, _count(usage, "cached_content_token_count"), 0, output))]


def _from_pydantic_ai(usage: object) -> list[Charge]:
    counted = _split(*(_count(usage, name) for name in (*_PLAIN, _ONE_HOUR)))
    # It reports zeros for a server that sent no usage; no real call is free of tokens.
    if counted == Usage():
        return []
    cost, details = _field(usage, "cost"), _field(usage, "details")
    charges = [Charge(counted, dollars=float(cost) if isinstance(cost, Decimal) else None)]
    # It keeps an advisor's tokens apart, and does not say which model that was.
    advised = _disjoint(details, tuple(f"advisor_{name}" for name in _ANTHROPIC))
    return [*charges, Charge(advised, model="advisor")] if advised != Usage() else charges


def _held_to_total(usage: object, charge: Charge) -> list[Charge]:
    """For counts that should not overlap, where a total can show that they do, or fall short."""
    counted, total = charge.usage, _count(usage, "total_tokens")
    cached = counted.prompt_tokens - counted.input_tokens
    if total in (0, counted.total_tokens):
        return [charge]
    if total > counted.total_tokens:
        counted = replace(counted, output_tokens=total - counted.prompt_tokens)
    elif total == counted.total_tokens - cached and cached <= counted.input_tokens:
        counted = replace(counted, input_tokens=counted.input_tokens - cached)
    else:
        return []
    return [replace(charge, usage=counted)]


def _disjoint(usage: object, names: tuple[str, ...], one_hour: int = 0) -> Usage:
    uncached, read, written, output = (_count(usage, name) for name in names)
    return Usage(uncached, read, written, output, min(one_hour, written))


def _split(prompt: int, read: int, written: int, output: int, one_hour: int = 0) -> Usage:
    # Some compatible servers report more cached tokens than prompt tokens.
    return Usage(max(prompt - read - written, 0), read, written, output, min(one_hour, written))


def _one_hour(writes: object) -> int:
    return _count(writes, "ephemeral_1h_input_tokens")


def _mentions_cache(source: object, depth: int = 2) -> bool:
    if not isinstance(source, Mapping):
        source = {**getattr(source, "__dict__", {}), **(getattr(source, "model_extra", {}) or {})}
    for name, value in source.items():
        words = to_snake(str(name)).split("_")
        is_cache = {"cache", "cached"} & {*words} and not {"miss", "non"} & {*words}
        if is_cache and type(value) is int and value > 0:
            return True
        if depth > 1 and _mentions_cache(value, depth - 1):
            return True
    return False


def _has(source: object, name: str) -> bool:
    return name in source if isinstance(source, Mapping) else hasattr(source, name)


def _field(source: object, name: str) -> Any:
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)


def _count(source: object, name: str) -> int:
    value = _field(source, name)
    if value is None:
        return 0
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= _MOST_TOKENS:
        raise ValueError(f"{name} must be a whole number of tokens, 0 or more; got {value!r}")
    return value
