"""`simulate`: compares cadences on a stated workload. It needs no Redis."""

import textwrap
from dataclasses import asdict
from datetime import timedelta
from enum import StrEnum
from typing import Annotated, NamedTuple

import typer

from dispatcher.cadence import simulation, workloads
from dispatcher.cadence.policy import Cadence
from dispatcher.cli.options import Json
from dispatcher.cli.output import console, print_json, print_line, print_table
from dispatcher.model.durations import SECOND, format_millis, positive_millis
from dispatcher.money.prices import Multipliers
from dispatcher.settings import load_settings

_MOST_WAKES = 250_000
_LONGEST_DAYS = 366
_CHART_WIDTH = 40


class Traffic(StrEnum):
    QUIET = "quiet"
    TEAM = "team"
    BUSY = "busy"


class _Contender(NamedTuple):
    name: str
    pace: timedelta | Cadence
    webhooks: bool = False


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Check")(simulate)


def simulate(
    workload: Annotated[
        Traffic, typer.Option(help="Nothing for an hour, or a week of pull requests.")
    ] = Traffic.QUIET,
    every: Annotated[
        list[str] | None,
        typer.Option(help="A timer's period, in place of 3m, 5m and 30m. Repeats."),
    ] = None,
    ladder: Annotated[
        list[str] | None, typer.Option(help="Another idle ladder, such as 4m,1h,4h. Repeats.")
    ] = None,
    cache_ttl: Annotated[str, typer.Option(help="The provider's cache lifetime.")] = "5m",
    duration: Annotated[str | None, typer.Option("--for", help="How long to simulate.")] = None,
    seed: Annotated[int, typer.Option(help="Picks the pull requests.")] = 1,
    json: Json = False,
) -> None:
    """Compare the wakes, cache hits, cost and reaction time of several cadences."""
    ttl_ms = positive_millis(cache_ttl, name="--cache-ttl")
    settings = load_settings()
    multipliers = Multipliers(settings.cache_read_multiplier, settings.cache_write_multiplier)
    load = _workload(workload, duration, seed)
    ttl = timedelta(milliseconds=ttl_ms)
    contenders = _contenders(every or ["3m", "5m", "30m"], ladder or [], ttl, load)
    outcomes = {
        name: simulation.simulate(pace, load, cache_ttl=ttl, multipliers=multipliers, webhooks=hook)
        for name, pace, hook in contenders
    }
    if json:
        return print_json(
            {
                "workload": load.description,
                "seconds": load.seconds,
                "cache_ttl_seconds": ttl.total_seconds(),
                "multipliers": multipliers,
                "cadences": [{"name": name, **asdict(each)} for name, each in outcomes.items()],
            }
        )
    statement = (
        f"Over {_span(load.seconds)}, from a cold cache that lasts {format_millis(ttl_ms)}. "
        f"{load.description} Each wake sends the same prompt. Cost is in contexts, that prompt "
        f"uncached: {multipliers.read:g} for a cache hit and {multipliers.write:g} for a miss."
    )
    print_line(textwrap.fill(statement, min(console().width, 100)) + "\n")
    _print_table(outcomes, with_merges=bool(load.pull_requests))
    _print_chart(outcomes)
    return None


def _workload(traffic: Traffic, duration: str | None, seed: int) -> workloads.Workload:
    seconds = positive_millis(duration, name="--for") / SECOND if duration else None
    if seconds and seconds > _LONGEST_DAYS * workloads.DAY:
        raise ValueError(f"--for: at most {_LONGEST_DAYS}d can be simulated.")
    if traffic is Traffic.QUIET:
        return workloads.quiet(seconds or workloads.HOUR)
    bursts = 3 if traffic is Traffic.TEAM else 25
    return workloads.team_week(bursts_a_day=bursts, seed=seed, seconds=seconds or workloads.WEEK)


def _contenders(
    periods: list[str], ladders: list[str], ttl: timedelta, load: workloads.Workload
) -> list[_Contender]:
    def read(text: str, option: str) -> timedelta:
        period = timedelta(milliseconds=positive_millis(text, name=option))
        if load.seconds / period.total_seconds() > _MOST_WAKES:
            raise ValueError(
                f"{option}: {text} could mean more than {_MOST_WAKES:,} wakes. "
                "Give a longer one, or a shorter --for."
            )
        return period

    timers = [read(period, "--every") for period in periods]
    contenders = [_Contender(f"every {_span(timer.total_seconds())}", timer) for timer in timers]
    policies = {"self-paced": Cadence(cache_ttl=ttl)}
    for ladder in ladders:
        rungs = [read(rung, "--ladder") for rung in ladder.split(",")]
        policies[f"ladder {ladder}"] = Cadence(cache_ttl=ttl, idle_ladder=rungs)
    for name, policy in policies.items():
        if load.pull_requests:
            contenders.append(_Contender(f"{name} + webhook", policy, webhooks=True))
        contenders.append(_Contender(name, policy))
    return contenders


def _print_table(outcomes: dict[str, simulation.Outcome], *, with_merges: bool) -> None:
    columns = ["Cadence", "Wakes", "Cache hits", "Cost", "An hour"]
    columns += ["Green to merge", "Reaction", "Worst"] if with_merges else ["Longest sleep"]
    rows = []
    for name, each in outcomes.items():
        times = [each.median_green_to_merge, each.median_ready_to_merge, each.worst_ready_to_merge]
        costs = [f"{each.cost:,.2f}", f"{each.cost_per_hour:,.2f}"]
        whole = [time and round(time) for time in times]
        spans = map(_span, whole if with_merges else [each.longest_sleep])
        rows.append([name, each.wakes, each.cache_hits, *costs, *spans])
    print_table(columns, rows)
    if with_merges:
        print_line(
            "\nGreen to merge is a median, and includes any wait for the review. Reaction is the"
            "\nmedian time from green and approved to merge, and Worst the longest."
        )


def _print_chart(outcomes: dict[str, simulation.Outcome]) -> None:
    highest = max(each.cost for each in outcomes.values()) or 1
    margin = max(map(len, outcomes))
    block = "#" if console().options.ascii_only else "█"
    print_line("\nCost an hour")
    for name, each in outcomes.items():
        bar = block * max(1, round(each.cost / highest * _CHART_WIDTH))
        print_line(f"{name:<{margin}}  {bar} {each.cost_per_hour:,.2f}")


def _span(seconds: float | None) -> str | None:
    return None if seconds is None else format_millis(round(seconds * SECOND))
