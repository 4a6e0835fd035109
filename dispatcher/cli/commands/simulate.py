"""`simulate`: compares cadences on a stated workload, or on what a real schedule has met."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated

import typer

from dispatcher.cadence.policy import SCHEDULER, Cadence
from dispatcher.cadence.simulation import contenders, outcome, workloads
from dispatcher.cadence.simulation.contenders import Contender
from dispatcher.cadence.simulation.paces import Cache, Loop, Recorded
from dispatcher.cadence.simulation.replay import Recording, Replay
from dispatcher.cadence.simulation.worlds import Repository, World
from dispatcher.cli.options import Json, Namespace, Url
from dispatcher.cli.running import with_client
from dispatcher.cli.simulation_report import Report, Result
from dispatcher.features import Client
from dispatcher.model.durations import SECOND, positive_millis
from dispatcher.money.prices import Multipliers
from dispatcher.settings import load_settings

_MOST_WAKES = 1_100_000
_LONGEST_DAYS = 366


class Traffic(StrEnum):
    QUIET = "quiet"
    TEAM = "team"
    BUSY = "busy"


@dataclass
class Scene:
    description: str
    new_world: Callable[[], World]
    cache_ttl: float = 300
    kinds: dict[str, float] = field(default_factory=dict)
    """Of wait, with their delays."""
    recording: Recording | None = None


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Check")(simulate)


def simulate(
    workload: Annotated[
        Traffic | None,
        typer.Option(help="Nothing for an hour (the default), or a week of pull requests."),
    ] = None,
    replay: Annotated[
        str | None, typer.Option(metavar="ID", help="A real schedule, whose audit is the workload.")
    ] = None,
    reaction: Annotated[
        str, typer.Option(help="The worst reaction to accept. Watches look this often.")
    ] = "30s",
    max_sleep: Annotated[str, typer.Option(help="Of the loops that have a watch.")] = "24h",
    every: Annotated[
        list[str] | None,
        typer.Option(help="A timer's period, in place of 3m, 5m and 30m. Repeats."),
    ] = None,
    ladder: Annotated[
        list[str] | None, typer.Option(help="Another idle ladder, such as 4m,1h,4h. Repeats.")
    ] = None,
    cache_ttl: Annotated[
        str | None, typer.Option(help="The provider's cache lifetime: 5m, or the schedule's.")
    ] = None,
    duration: Annotated[str | None, typer.Option("--for", help="How long to simulate.")] = None,
    seed: Annotated[int, typer.Option(help="Picks the pull requests.")] = 1,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Compare the cost and reaction time of several cadences, and recommend one."""
    seconds = positive_millis(duration, name="--for") / SECOND if duration else None
    if seconds and seconds > _LONGEST_DAYS * workloads.DAY:
        raise ValueError(f"--for: at most {_LONGEST_DAYS}d can be simulated.")
    if replay is not None and workload:
        raise ValueError("Give --replay or --workload, not both: the audit is the workload.")
    if replay is None:
        scene = _invented(workload or Traffic.QUIET, seconds, seed)
    else:
        scene = with_client(url, namespace, lambda client: recorded(client, replay, seconds))
    read = functools.partial(_period, scene.new_world().seconds)
    ttl = scene.cache_ttl if cache_ttl is None else read(cache_ttl, "--cache-ttl")
    cache, worst = Cache(ttl, Multipliers.of(load_settings())), read(reaction, "--reaction")
    ladders = {text: [read(rung, "--ladder") for rung in text.split(",")] for text in ladder or ()}
    periods = [read(period, "--every") for period in every or ["3m", "5m", "30m"]]
    entered = [
        *(contenders.timer(period, cache, worst) for period in periods),
        *_ladders(scene, ladders, cache),
        *contenders.for_reaction(
            worst, read(max_sleep, "--max-sleep"), cache, scene.kinds, webhooks=bool(replay)
        ),
    ]
    if scene.recording:
        entered.insert(0, Contender("as recorded", Recorded(scene.recording.wakes), cache))
    results = []
    for each in {each.name: each for each in entered}.values():
        world = scene.new_world()
        results.append(Result(each, world, outcome.simulate(each.pace, world, each.cache)))
    report = Report(scene.description, cache, worst, results)
    return report.print_json() if json else report.print_text()


def _period(seconds: float, text: str, option: str) -> float:
    period = positive_millis(text, name=option) / SECOND
    if seconds / period > _MOST_WAKES:
        raise ValueError(
            f"{option}: {text} could mean more than {_MOST_WAKES:,} wakes. "
            "Give a longer one, or a shorter --for."
        )
    return period


def _invented(traffic: Traffic, seconds: float | None, seed: int) -> Scene:
    if traffic is Traffic.QUIET:
        load = workloads.quiet(seconds or workloads.HOUR)
    else:
        bursts = 3 if traffic is Traffic.TEAM else 25
        load = workloads.team_week(
            bursts_a_day=bursts, seed=seed, seconds=seconds or workloads.WEEK
        )
    return Scene(load.description, lambda: Repository(load))


async def recorded(client: Client, id: str, seconds: float | None = None) -> Scene:
    """The last `seconds` of the schedule's audit, or all of it."""
    definition, now = (await client.schedules.get(id)).definition, (await client.status()).now
    events = await client.audit(id)
    events = [e for e in events if not seconds or (now - e["ts"]).total_seconds() <= seconds]
    if not any(event["event"] == "dispatched" for event in events):
        raise ValueError(
            f"--replay: the audit has no run of {id!r} in that time. Let it run first."
        )
    recording, cadence = Recording(events, now), definition and definition.cadence
    if not (cadence or recording.changes):
        raise ValueError(
            f"--replay: {id!r} is a timer that nothing has woken, so its audit does not say which "
            "runs found work. Give it a watch or a cadence for a while, or try a --workload."
        )
    cadence = cadence or Cadence()
    # A kind of wait that the loop no longer has is polled like a queue.
    kinds = {kind: 60.0 for each in recording.changes for kind in each.waiting if kind != SCHEDULER}
    kinds |= {kind: delay.total_seconds() for kind, delay in cadence.delays.items()}
    description = (
        f"The audit of {id}, from {recording.start:%Y-%m-%d %H:%M:%S} UTC: "
        f"{len(recording.wakes):,} runs, of which {len(recording.changes):,} met something new."
    )
    ttl = cadence.cache_ttl.total_seconds()
    return Scene(description, lambda: Replay(recording), ttl, kinds, recording)


def _ladders(scene: Scene, ladders: dict[str, list[float]], cache: Cache) -> Iterator[Contender]:
    policies = {"self-paced": Cadence(cache_ttl=cache.ttl, delays=scene.kinds)}
    for text, rungs in ladders.items():
        policies[f"ladder {text}"] = Cadence(
            cache_ttl=cache.ttl, delays=scene.kinds, idle_ladder=rungs
        )
    for name, policy in policies.items():
        if scene.new_world().calls and not scene.recording:
            yield Contender(f"{name} + webhook", Loop(policy, webhooks=True), cache)
        yield Contender(name, Loop(policy, webhooks=bool(scene.recording)), cache)
