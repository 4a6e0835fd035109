"""Whole days through the real scheduler and worker, in virtual time."""

import httpx
import pytest

from dispatcher import Cadence
from dispatcher.cadence.simulation.outcome import simulate
from dispatcher.cadence.simulation.paces import Cache, Loop, OnChange, Recorded
from dispatcher.cadence.simulation.workloads import DAY, team_week
from dispatcher.cadence.simulation.worlds import Repository
from dispatcher.cli.commands.simulate import recorded
from tests.cadence.loopback import Loopback, Reply
from tests.cadence.virtual import START

PROMPT, A_MILLION = 100_000, 3.00
MONDAY = team_week(bursts_a_day=3, seed=1, seconds=DAY)


class Provider(Loopback):
    """Keeps a cache and a bill as Anthropic documents them."""

    def __init__(self, seconds):
        super().__init__()
        self.bill, self._seconds, self._expires_at = 0, seconds, 0

    def handle(self, request):
        lifetime, write_price = {"5m": (300, 3.75), "1h": (3600, 6.00)}[request.body["ttl"]]
        usage = {"input_tokens": 0, "output_tokens": 0}
        if self._seconds() < self._expires_at:
            usage["cache_read_input_tokens"] = PROMPT
            self.bill += PROMPT * 0.30 / 1e6
        else:
            usage["cache_creation_input_tokens"] = PROMPT
            usage["cache_creation"] = {f"ephemeral_{request.body['ttl']}_input_tokens": PROMPT}
            self.bill += PROMPT * write_price / 1e6
        self._expires_at = self._seconds() + lifetime
        return Reply(200, {"usage": usage})


async def play_monday(app, harness, cadence, ttl, **options):
    """Returns the provider, and the day as the schedule's audit has it."""
    world, seen = Repository(MONDAY), None

    def seconds():
        return (clock.now - START).total_seconds()

    @app.task
    async def look(ctx) -> str:
        nonlocal seen
        seen = world.view(seconds(), seen)
        return repr(sorted(map(repr, seen)))

    @app.task
    async def think(ctx):
        answer = await http.post(provider.url, json={"ttl": ttl})
        ctx.record_usage(answer.json()["usage"], model="m")
        if not ctx.keep_warm:
            found = world.run(seconds())
            for kind, reason in found.waiting.items():
                ctx.waiting_for(kind, reason)
            if found.worked:
                ctx.worked()

    app.schedule("s", think, cadence=cadence, **options)
    with Provider(seconds) as provider:
        async with httpx.AsyncClient(trust_env=False) as http, harness(app) as clock:
            await clock.advance(DAY - 1)
            return provider, await app.ledger(), await recorded(app, "s")


@pytest.mark.parametrize(("ttl", "seconds"), [("5m", 300), ("1h", 3600)])
async def test_the_bill_the_ledger_and_the_simulator_agree(make_app, harness, ttl, seconds):
    app = make_app(prices={"m": {"input": A_MILLION, "output": 15}})
    cadence, cache = Cadence.economical(ttl, max_sleep="24h"), Cache(seconds)
    provider, ledger, day = await play_monday(app, harness, cadence, ttl, watch="look")

    simulated = simulate(Loop(cadence, watch_every=30), Repository(MONDAY), cache)
    assert len(provider.requests) == sum(row.calls for row in ledger) == simulated.wakes
    assert sum(row.cost for row in ledger) == pytest.approx(provider.bill)
    assert simulated.cost * PROMPT * A_MILLION / 1e6 == pytest.approx(provider.bill)
    assert {row.category for row in ledger} >= {"keep-warm", "work"}

    # Its audit gives the same cost back, and that of another setting.
    assert simulate(Recorded(day.recording.wakes), day.new_world(), cache).cost == simulated.cost
    for pace in Loop(cadence, watch_every=30), OnChange(30):
        replayed = simulate(pace, day.new_world(), cache)
        assert replayed.cost == simulate(pace, Repository(MONDAY), cache).cost


async def test_a_ladders_audit_replays_to_its_own_wakes(app, harness):
    provider, _, day = await play_monday(app, harness, Cadence(), "5m")
    replayed = simulate(Loop(Cadence(), webhooks=True), day.new_world(), Cache(300))
    assert (replayed.wakes, replayed.worst_reaction) == (len(provider.requests), 0)
    assert replayed.cost * PROMPT * A_MILLION / 1e6 == pytest.approx(provider.bill)


async def test_a_timers_audit_cannot_be_replayed(app, harness):
    app.task(name="beat")(lambda ctx: None)
    app.schedule("s", "beat", every="1m", after="1m")
    async with harness(app) as clock:
        await clock.advance(1)
        with pytest.raises(ValueError, match="no run of 's'"):
            await recorded(app, "s")
        await clock.advance("5m")
        with pytest.raises(ValueError, match="does not say which runs found work"):
            await recorded(app, "s")
