"""Each provider's way to say what a call used."""

import pytest

from dispatcher.money.providers import read_charges
from dispatcher.money.usage import Usage

SHAPES = {
    "Anthropic, with an hour's writes": (
        {
            "input_tokens": 5,
            "cache_creation_input_tokens": 300,
            "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200},
            "output_tokens": 7,
        },
        Usage(5, 0, 300, 7, 200),
    ),
    "Anthropic, with a compaction": (
        {
            "input_tokens": 22_000,
            "output_tokens": 1000,
            "iterations": [
                {"type": "compaction", "input_tokens": 176_500, "output_tokens": 3500},
                {"type": "message", "input_tokens": 22_000, "output_tokens": 1000},
            ],
        },
        Usage(198_500, 0, 0, 4500),
    ),
    "Gemini as OpenAI, with thinking only in the total": (
        {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 1010},
        Usage(100, 0, 0, 910),
    ),
    "Gemini": (
        {
            "promptTokenCount": 1000,
            "cachedContentTokenCount": 800,
            "candidatesTokenCount": 10,
            "thoughtsTokenCount": 900,
            "totalTokenCount": 1910,
        },
        Usage(200, 800, 0, 910),
    ),
    "LangChain": (
        {
            "input_tokens": 1000,
            "output_tokens": 7,
            "total_tokens": 1007,
            "input_token_details": {"cache_read": 800, "cache_creation": 150},
        },
        Usage(50, 800, 150, 7),
    ),
    "OpenAI's Realtime API": (
        {"input_tokens": 132, "output_tokens": 9, "input_token_details": {"cached_tokens": 64}},
        Usage(68, 64, 0, 9),
    ),
    "Bedrock": (
        {
            "inputTokens": 5,
            "outputTokens": 7,
            "totalTokens": 912,
            "cacheReadInputTokens": 800,
            "cacheWriteInputTokens": 100,
            "cacheDetails": [{"ttl": "1h", "inputTokens": 60}, {"ttl": "5m", "inputTokens": 40}],
        },
        Usage(5, 800, 100, 7, 60),
    ),
    "DeepSeek": (
        {
            "prompt_tokens": 1000,
            "completion_tokens": 7,
            "prompt_cache_hit_tokens": 900,
            "prompt_cache_miss_tokens": 100,
        },
        Usage(100, 900, 0, 7),
    ),
}


@pytest.mark.parametrize(("usage", "expected"), SHAPES.values(), ids=SHAPES)
def test_the_providers_own_figures(usage, expected):
    assert sum((charge.usage for charge in read_charges(usage)), Usage()) == expected


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 5, "output_tokens": 7, "tokens_from_cache": 900},
        {"prompt_tokens": 950, "completion_tokens": 7, "details": {"cached_prefix": 900}},
        {"input_tokens": 5, "output_tokens": 7, "iterations": [{"type": "a new kind"}]},
        {"input_tokens": 50, "output_tokens": 7, "total_tokens": 20},
    ],
)
def test_what_cannot_be_read_rightly_is_unknown(usage):
    assert read_charges(usage) == []


async def test_an_advisor_is_priced_as_its_own_model(make_app):
    app = make_app(prices={"small": {"input": 1, "output": 0}, "big": {"input": 10, "output": 0}})
    advice = {"type": "advisor_message", "model": "big", "input_tokens": 10**6}

    @app.task
    async def ask(ctx):
        ctx.record_usage({"input_tokens": 10**6, "iterations": [advice]}, model="small")

    await ask.enqueue()
    await app.run_until_idle()
    assert (await app.ledger())[0].cost == 11
