"""The settings that react within a given time, and the baselines to hold them against."""

from collections.abc import Iterator
from typing import NamedTuple

from dispatcher.cadence.policy import Cadence
from dispatcher.cadence.simulation.paces import Cache, Foresight, Loop, OnChange, Pace, Timer
from dispatcher.cadence.simulation.workloads import HOUR
from dispatcher.model.durations import SECOND, format_millis


class Contender(NamedTuple):
    name: str
    pace: Pace
    cache: Cache
    setting: str | None = None
    """The options of `app.schedule`, if it is in time and so may be recommended."""


def span(seconds: float) -> str:
    return format_millis(round(seconds * SECOND))


def timer(period: float, cache: Cache, reaction: float) -> Contender:
    setting = f'every="{span(period)}"' if period <= reaction else None
    return Contender(f"every {span(period)}", Timer(period), cache, setting)


def warm_timer(cache: Cache, reaction: float) -> Contender:
    """The slowest that keeps the cache warm with the policies' margin."""
    return timer(round(cache.ttl * 0.8, 3), cache, reaction)


def for_reaction(
    reaction: float, max_sleep: float, cache: Cache, kinds: dict[str, float], *, webhooks: bool
) -> Iterator[Contender]:
    """`kinds` are the loop's own kinds of wait, with their delays.

    The cheapest timer that is in time is one of the first two: a slower one is cheaper, except for
    the jump at the cache's lifetime.
    """
    watch = f'watch=…, watch_every="{span(reaction)}"'

    def economical(name: str, cache: Cache, longest: float, *, watched: bool) -> Contender:
        policy = Cadence.economical(cache.ttl, longest, delays=kinds)
        setting = f'cadence=Cadence.economical("{span(cache.ttl)}", max_sleep="{span(longest)}")'
        pace = Loop(policy, reaction if watched else None, webhooks)
        in_time = f"{setting}, {watch}" if watched else setting if longest <= reaction else None
        return Contender(name, pace, cache, in_time)

    yield warm_timer(cache, reaction)
    yield timer(reaction, cache, reaction)
    yield economical("economical", cache, max(reaction, HOUR), watched=False)
    yield Contender("on a change", OnChange(reaction), cache, f'interval="365d", {watch}')
    yield economical("economical + watch", cache, max_sleep, watched=True)
    yield Contender("foresight", Foresight(reaction), cache)
    if cache.ttl < HOUR:
        hourly = cache._replace(ttl=HOUR)
        yield economical("economical + watch, 1h cache", hourly, max_sleep, watched=True)
