import pytest

from dispatcher.money.prices import read_prices

M = 1_000_000
LIST_PRICES = {"claude-sonnet-4-5": {"input": 3, "output": 15}}


@pytest.fixture
def row(make_app):
    """The ledger's row for attempts that each record a list of (model, usage)."""

    async def row(*attempts, prices=None):
        app = make_app(prices=prices)

        @app.task
        async def ask(ctx, n: int):
            for model, usage in attempts[n]:
                ctx.record_usage(usage, model=model)

        await ask.enqueue_many([{"n": n} for n in range(len(attempts))])
        await app.run_until_idle()
        (only,) = await app.ledger()
        return only

    return row


def used(uncached=0, read=0, written=0, output=0):
    names = "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"
    return dict(zip(names, (uncached, read, written, output), strict=True))


async def test_a_row_gives_means_hit_rate_relative_cost_and_money(row):
    found = await row(
        [("openai/big", used(0, 0, 1000, 100))],
        [("openai/big", used(0, 1000, 0, 100)), ("small", used(200, 300))],
        prices={
            "big": {"input": 2, "output": 10},
            "small": {"input": 1, "output": 1, "cache_read": 0.5},
        },
    )
    assert (found.wakes, found.calls, found.mean_tokens) == (2, 3, 1350)
    assert found.cache_hit_rate == 1300 / 2500
    assert found.relative_cost == 1250 + 130 + 200
    assert found.cost == pytest.approx((2500 + 200 + 2000 + 200 + 150) / M)


async def test_unknown_usage_does_not_lower_the_mean(row):
    found = await row([("m", used(100))], [("m", None)])
    assert (found.wakes, found.calls, found.unknown_calls, found.mean_tokens) == (2, 2, 1, 100)


async def test_wakes_without_any_usage_have_no_figures(row):
    found = await row([("m", None)], prices={"m": {"input": 1, "output": 1}})
    assert {found.input_tokens, found.mean_tokens, found.relative_cost, found.cost} == {None}


async def test_own_prices_are_never_mixed_with_dollars(row):
    calls = [("known", used(10)), ("gpt-4.1", used(10))]
    found = await row(calls, prices={"known": {"input": 1, "output": 1}})
    assert (found.cost, found.unpriced_models) == (None, ("gpt-4.1",))


def test_bad_prices_are_refused_with_an_example():
    with pytest.raises(ValueError, match=r"m\.output: Field required.*'input': 2"):
        read_prices({"m": {"input": 1}})


@pytest.mark.parametrize("prices", [None, {"gpt-4.1": {"input": 2, "output": 8}}])
@pytest.mark.parametrize("name", ["gpt-4.1", "gpt-4.1-2025-04-14", "openai/gpt-4.1-2025-04-14"])
async def test_a_dated_name_has_its_models_price(row, name, prices):
    found = await row([(name, used(1000, output=1000))], prices=prices)
    assert (found.cost, found.currency) == (0.01, None if prices else "USD")


async def test_a_smaller_model_does_not_take_the_price_of_its_namesake(row):
    found = await row([("gpt-4.1-mini", used(1))], prices={"gpt-4.1": {"input": 2, "output": 8}})
    assert found.cost is None


@pytest.mark.parametrize("prices", [None, LIST_PRICES])
async def test_an_hours_cache_write_has_its_own_price(row, prices):
    usage = {
        "input_tokens": 0,
        "output_tokens": 0,
        "cache_creation_input_tokens": 100_000,
        "cache_creation": {"ephemeral_1h_input_tokens": 100_000, "ephemeral_5m_input_tokens": 0},
    }
    found = await row([("claude-sonnet-4-5", usage)] * 10, prices=prices)
    assert (found.cost, found.relative_cost) == (pytest.approx(6.00), 2 * M)


async def test_genai_prices_has_each_providers_cache_price(row):
    assert (await row([("gpt-4.1", used(read=M))])).cost == pytest.approx(0.50)


async def test_a_model_that_genai_prices_does_not_know_is_not_free(row):
    found = await row([("home-made", used(10))])
    assert (found.cost, found.unpriced_models) == (None, ("home-made",))


async def test_cost_is_fixed_when_it_is_recorded(row, make_app):
    await row([("m", used(M))], prices={"m": {"input": 2, "output": 0}})
    dearer = {"m": {"input": 5, "output": 0}}
    for reader in (make_app(prices=dearer), make_app()):
        assert [(r.cost, r.currency) for r in await reader.ledger()] == [(2, None)]
    assert (await make_app().ledger(prices=dearer))[0].cost == 5


async def test_calls_that_had_no_price_are_priced_when_read(row, make_app):
    await row([("m", used(M))])
    assert (await make_app(prices={"m": {"input": 5, "output": 0}}).ledger())[0].cost == 5
