"""Read the token counts of one model call, whichever provider reported them.

Providers disagree on what "input" means: Anthropic's count leaves cached tokens out, while
OpenAI's and pydantic-ai's include them. `Usage` keeps four counts that never overlap.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from dispatcher.model.names import nearest

_ANTHROPIC_CACHE = ("cache_read_input_tokens", "cache_creation_input_tokens")
_PLAIN_CACHE = ("cache_read_tokens", "cache_write_tokens")
_PLAIN = ("input_tokens", *_PLAIN_CACHE, "output_tokens")
_ACCEPTED = (
    "Accepted: the `usage` of an Anthropic message, an OpenAI chat completion or response, or a"
    " pydantic-ai run (as an object or a dict); None if the provider sent none; or plain numbers"
    f" named {', '.join(_PLAIN)}."
)
# Far above any real call, and low enough that sums stay exact in the doubles of Redis's Lua.
_MOST_TOKENS = 10**12


@dataclass(frozen=True, slots=True)
class Usage:
    """`input_tokens` is the part of the prompt that was neither read from the cache nor written."""

    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.output_tokens + other.output_tokens,
        )


def read_usage(usage: object) -> Usage | None:
    """A provider's usage object, or its JSON. None means that a call's usage is unknown."""
    if usage is None or isinstance(usage, Usage):
        return usage
    if _has(usage, "prompt_tokens"):
        return _from_openai(usage, "prompt_tokens", "completion_tokens")
    if _has(usage, "input_tokens_details"):
        return _from_openai(usage, "input_tokens", "output_tokens")
    if _has(usage, "details") and _has(usage, "cache_read_tokens"):
        return _from_pydantic_ai(usage)
    if any(_has(usage, name) for name in _PLAIN_CACHE):
        return _disjoint(usage, *_PLAIN_CACHE)
    if any(_field(usage, name) is not None for name in ("input_tokens", "output_tokens")):
        return _disjoint(usage, *_ANTHROPIC_CACHE)
    hint = " Pass its `usage`, not the whole response." if _has(usage, "usage") else ""
    raise TypeError(f"Unrecognised usage object: a {type(usage).__name__}.{hint} {_ACCEPTED}")


def read_counts(counts: Mapping[str, object]) -> Usage:
    """Plain numbers, where a misspelt name would otherwise count as zero."""
    for name in counts:
        if name not in _PLAIN:
            raise TypeError(f"Unknown token count {name!r}.{nearest(name, _PLAIN)} {_ACCEPTED}")
    return _disjoint(counts, *_PLAIN_CACHE)


def _from_openai(usage: object, prompt: str, output: str) -> Usage:
    details = _field(usage, f"{prompt}_details")
    return _split(
        _count(usage, prompt),
        read=_count(details, "cached_tokens"),
        written=_count(details, "cache_write_tokens"),
        output=_count(usage, output),
    )


def _from_pydantic_ai(usage: object) -> Usage | None:
    counted = _split(
        _count(usage, "input_tokens"),
        read=_count(usage, "cache_read_tokens"),
        written=_count(usage, "cache_write_tokens"),
        output=_count(usage, "output_tokens"),
    )
    # It reports zeros for a server that sent no usage; no real call is free of tokens.
    return None if counted == Usage() else counted


def _disjoint(usage: object, read: str, written: str) -> Usage:
    return Usage(*(_count(usage, n) for n in ("input_tokens", read, written, "output_tokens")))


def _split(prompt: int, *, read: int, written: int, output: int) -> Usage:
    # Some compatible servers report more cached tokens than prompt tokens. The call has been paid
    # for by now, so that must not fail the run.
    return Usage(max(prompt - read - written, 0), read, written, output)


def _has(source: object, name: str) -> bool:
    return name in source if isinstance(source, Mapping) else hasattr(source, name)


def _field(source: object, name: str) -> object:
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)


def _count(source: object, name: str) -> int:
    value = _field(source, name)
    if value is None:
        return 0
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= _MOST_TOKENS:
        raise ValueError(f"{name} must be a whole number of tokens, 0 or more; got {value!r}")
    return value
