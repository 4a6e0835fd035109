"""The token counts of a model call, in the one form that the ledger keeps."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Usage:
    """`input_tokens` is the part of the prompt that was neither read from the cache nor written."""

    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """Those of `cache_write_tokens` that were written for an hour. No other counts overlap."""

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_write_1h_tokens + other.cache_write_1h_tokens,
        )


@dataclass(frozen=True, slots=True)
class Charge:
    """A part of a call that its provider prices by itself. Most calls are one."""

    usage: Usage
    model: str | None = None
    """If it is not the model that was called."""
    units: Mapping[str, int] = field(default_factory=dict)
    """What else has a price of its own, by its name in genai-prices: searches, audio."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """What picks among a model's prices, such as the service tier."""
    dollars: float | None = None
    """What the response itself says that it cost."""
