import anthropic.types
import pytest
from openai.types import CompletionUsage
from openai.types.responses import ResponseUsage
from pydantic_ai.usage import RequestUsage, RunUsage

from dispatcher.money.providers import read_charges, read_counts
from dispatcher.money.usage import Usage


def read_usage(usage):
    charges = read_charges(usage)
    return sum((charge.usage for charge in charges), Usage()) if charges else None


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
