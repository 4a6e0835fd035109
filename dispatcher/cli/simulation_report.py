"""Prints what `simulate` has found."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from statistics import median
from typing import Any, NamedTuple

from dispatcher.cadence.simulation.contenders import Contender, span
from dispatcher.cadence.simulation.outcome import Outcome
from dispatcher.cadence.simulation.paces import Cache, Timer
from dispatcher.cadence.simulation.worlds import Repository, World
from dispatcher.cli.output import console, print_json, print_line, print_table

_CHART_WIDTH = 40


class Result(NamedTuple):
    contender: Contender
    world: World
    outcome: Outcome

    @property
    def from_green(self) -> float | None:
        times = self.world.from_green if isinstance(self.world, Repository) else None
        return median(times) if times else None


class Report:
    def __init__(
        self, description: str, cache: Cache, reaction: float, results: Sequence[Result]
    ) -> None:
        self._description, self._cache, self._reaction = description, cache, reaction
        self._results, self._seconds = results, results[0].world.seconds
        in_time = [each for each in results if each.contender.setting]
        in_time.sort(key=lambda each: each.outcome.cost)
        self._best = next(each for each in in_time if each.contender.cache == cache)
        self._timer = next(each for each in in_time if isinstance(each.contender.pace, Timer))
        self._hourly = in_time[0] if in_time[0].outcome.cost < self._best.outcome.cost else None

    def print_json(self) -> None:
        def named(result: Result | None) -> dict[str, Any] | None:
            return result and {"name": result.contender.name, "setting": result.contender.setting}

        print_json(
            {
                "workload": self._description,
                "seconds": self._seconds,
                "cache_ttl_seconds": self._cache.ttl,
                "multipliers": self._cache.prices,
                "cadences": [_as_json(each) for each in self._results],
                "reaction_seconds": self._reaction,
                "cheapest_timer": named(self._timer),
                "recommended": named(self._best),
                "recommended_with_1h_cache": named(self._hourly),
            }
        )

    def print_text(self) -> None:
        cache = self._cache
        _print_paragraph(
            f"Over {span(round(self._seconds))}, from a cold cache that lasts {span(cache.ttl)}. "
            f"{self._description} Each wake sends the same prompt. Cost is in contexts, that "
            f"prompt uncached: {cache.prices.read:g} for a cache hit and {cache.write:g} for a "
            "miss."
        )
        print_line("")
        self._print_table()
        print_line("")
        for line in self._recommendation():
            print_line(line)
        self._print_chart()

    def _print_table(self) -> None:
        has_merges = any(each.from_green is not None for each in self._results)
        has_work = any(each.world.reactions for each in self._results)
        columns = ["Cadence", "Wakes", "Cache hits", "Cost", "An hour"]
        columns += ["Green to merge"] if has_merges else []
        columns += ["Reaction", "Worst"] if has_work else ["Longest sleep"]
        rows = []
        for result in self._results:
            each = result.outcome
            times = [result.from_green] if has_merges else []
            times += [each.median_reaction, each.worst_reaction] if has_work else []
            spans = [None if x is None else span(round(x)) for x in times or [each.longest_sleep]]
            costs = [f"{each.cost:,.2f}", f"{each.cost_per_hour:,.2f}"]
            rows.append([result.contender.name, each.wakes, each.cache_hits, *costs, *spans])
        print_table(columns, rows)
        if has_merges:
            print_line(
                "\nGreen to merge is a median, and includes any wait for the review. Reaction is"
                "\nthe median time from green and approved to merge, and Worst the longest."
            )
        elif has_work:
            print_line("\nReaction is the median delay after the real run, and Worst the longest.")

    def _recommendation(self) -> Iterator[str]:
        best, timer = self._best, self._timer
        beside = f" (the cheapest timer, {timer.contender.name}: {timer.outcome.cost:,.2f})"
        yield (
            f"To react within {span(self._reaction)}, for {best.outcome.cost:,.2f}"
            f"{'' if best is timer else beside}:"
        )
        yield f"  {best.contender.setting}"
        if hourly := self._hourly:
            yield (
                f"If your provider has a one-hour cache, at {hourly.contender.cache.write:g} for a "
                f"miss, for {hourly.outcome.cost:,.2f}:"
            )
            yield f"  {hourly.contender.setting}"

    def _print_chart(self) -> None:
        highest = max(each.outcome.cost for each in self._results) or 1
        margin = max(len(each.contender.name) for each in self._results)
        block = "#" if console().options.ascii_only else "█"
        print_line("\nCost an hour")
        for contender, _, each in self._results:
            bar = block * max(1, round(each.cost / highest * _CHART_WIDTH))
            print_line(f"{contender.name:<{margin}}  {bar} {each.cost_per_hour:,.2f}")


def _as_json(result: Result) -> dict[str, Any]:
    fields = {"name": result.contender.name, **asdict(result.outcome)}
    if isinstance(result.world, Repository):
        fields |= {
            "merged": len(result.world.reactions),
            "median_green_to_merge": result.from_green,
            "median_ready_to_merge": result.outcome.median_reaction,
            "worst_ready_to_merge": result.outcome.worst_reaction,
        }
    return fields


def _print_paragraph(text: str) -> None:
    print_line(textwrap.fill(text, min(console().width, 100)))
