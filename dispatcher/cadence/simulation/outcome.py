"""What a pace has cost, and how soon it has reacted."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from dispatcher.cadence.simulation.paces import Cache, Pace
from dispatcher.cadence.simulation.workloads import HOUR
from dispatcher.cadence.simulation.worlds import World


@dataclass(frozen=True, slots=True)
class Outcome:
    """Cost is in contexts. A reaction is None if there was nothing to react to."""

    wakes: int
    cache_hits: int
    cost: float
    cost_per_hour: float
    longest_sleep: float
    median_reaction: float | None
    worst_reaction: float | None


def simulate(pace: Pace, world: World, cache: Cache) -> Outcome:
    wakes = list(pace.wakes(world, cache))
    hits = sum(round(b - a, 6) < cache.ttl for a, b in pairwise(wakes))
    cost = round(hits * cache.prices.read + (len(wakes) - hits) * cache.write, 9)
    return Outcome(
        wakes=len(wakes),
        cache_hits=hits,
        cost=cost,
        cost_per_hour=round(cost * HOUR / world.seconds, 9),
        longest_sleep=max(b - a for a, b in pairwise([*wakes, world.seconds])),
        median_reaction=median(world.reactions) if world.reactions else None,
        worst_reaction=max(world.reactions, default=None),
    )
