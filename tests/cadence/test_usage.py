import anthropic.types
import pytest
from openai.types import CompletionUsage
from openai.types.responses import ResponseUsage
from pydantic_ai.usage import RequestUsage, RunUsage

from dispatcher.cadence.ledger import (
    Account,
    Call,
    Multipliers,
    read_prices,
    summarise,
    tally_attempt,
)
from dispatcher.cadence.usage import Usage, read_counts, read_usage

SAME_CALL = [
    anthropic.types.Usage(
        input_tokens=50,
        cache_read_input_tokens=900,
        cache_creation_input_tokens=100,
        output_tokens=7,
    ),
    CompletionUsage(
        prompt_tokens=1050,
        completion_tokens=7,
        total_tokens=1057,
        prompt_tokens_details={"cached_tokens": 900, "cache_write_tokens": 100},
    ),
    ResponseUsage(
        input_tokens=1050,
        input_tokens_details={"cached_tokens": 900, "cache_write_tokens": 100},
        output_tokens=7,
        output_tokens_details={"reasoning_tokens": 3},
        total_tokens=1057,
    ),
]


@pytest.mark.parametrize("usage", SAME_CALL, ids=lambda usage: type(usage).__name__)
def test_every_provider_describes_the_same_call_alike(usage):
    assert read_usage(usage) == read_usage(usage.model_dump()) == Usage(50, 900, 100, 7)


def test_pydantic_ai_counts_include_the_cache_and_plain_numbers_do_not():
    counts = {"cache_read_tokens": 900, "cache_write_tokens": 100, "output_tokens": 7}
    assert read_usage(RunUsage(input_tokens=1050, **counts)) == Usage(50, 900, 100, 7)
    assert read_counts({"input_tokens": 50, **counts}) == Usage(50, 900, 100, 7)
    assert read_usage({"input_tokens": 50, **counts}) == Usage(50, 900, 100, 7)


@pytest.mark.parametrize(
    "usage",
    [
        anthropic.types.Usage(input_tokens=50, output_tokens=7),
        CompletionUsage(prompt_tokens=50, completion_tokens=7, total_tokens=57),
        {"prompt_tokens": 50, "completion_tokens": 7, "prompt_tokens_details": {}},
        {"input_tokens": 50, "output_tokens": 7, "input_tokens_details": None},
    ],
)
def test_cache_fields_may_be_null_or_absent(usage):
    assert read_usage(usage) == Usage(input_tokens=50, output_tokens=7)


@pytest.mark.parametrize("usage", [None, RequestUsage()])
def test_absent_usage_is_unknown(usage):
    assert read_usage(usage) is None


@pytest.mark.parametrize("usage", ["12", 12, {}, {"tokens": 3}, object(), {"usage": {}}])
def test_an_unrecognised_object_is_refused_with_what_is_accepted(usage):
    with pytest.raises(TypeError, match=r"Unrecognised usage.*Anthropic.*OpenAI.*input_tokens"):
        read_usage(usage)


@pytest.mark.parametrize("count", [-1, 1.5, "3", True, 10**13])
def test_a_count_must_be_a_whole_number(count):
    with pytest.raises(ValueError, match="input_tokens must be a whole number"):
        read_counts({"input_tokens": count})


def test_a_misspelt_count_is_not_taken_for_zero():
    with pytest.raises(TypeError, match='Did you mean "cache_read_tokens"'):
        read_counts({"cache_reed_tokens": 5})


def row(*attempts, prices=None):
    account = Account("loop", None, "work")
    entries = [(account, t) for calls in attempts for t in tally_attempt(calls, is_wake=True)]
    (only,) = summarise(entries, Multipliers(), read_prices(prices))
    return only


def test_a_row_gives_means_hit_rate_relative_cost_and_money():
    found = row(
        [Call("openai/big", Usage(0, 0, 1000, 100))],
        [Call("openai/big", Usage(0, 1000, 0, 100)), Call("small", Usage(200, 300, 0, 0))],
        prices={
            "big": {"input": 2, "output": 10},
            "small": {"input": 1, "output": 1, "cache_read": 0.5},
        },
    )
    assert (found.wakes, found.calls, found.mean_tokens) == (2, 3, 1350)
    assert found.cache_hit_rate == 1300 / 2500
    assert found.relative_cost == 1250 + 130 + 200
    assert found.cost == pytest.approx((2500 + 200 + 2000 + 200 + 150) / 1e6)


def test_unknown_usage_does_not_lower_the_mean():
    found = row([Call("m", Usage(100, 0, 0, 0))], [Call("m", None)], [])
    assert (found.wakes, found.calls, found.unknown_calls, found.mean_tokens) == (3, 2, 1, 100)


def test_wakes_without_any_usage_have_no_figures():
    found = row([], [Call("m", None)], prices={"m": {"input": 1, "output": 1}})
    assert {found.input_tokens, found.mean_tokens, found.relative_cost, found.cost} == {None}


def test_a_model_without_a_price_is_named_and_not_taken_for_free():
    calls = [Call("known", Usage(10)), Call("new", Usage(10))]
    found = row(calls, prices={"known": {"input": 1, "output": 1}})
    assert (found.cost, found.unpriced_models) == (None, ("new",))


def test_bad_prices_are_refused_with_an_example():
    with pytest.raises(ValueError, match=r"m\.output: Field required.*'input': 2"):
        read_prices({"m": {"input": 1}})
