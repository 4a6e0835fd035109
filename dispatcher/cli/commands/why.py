"""`why`: explains a schedule or an agent in plain words."""

from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from typing import Annotated

import typer

from dispatcher.cli.options import Json, Namespace, Url
from dispatcher.cli.output import print_json, print_line
from dispatcher.cli.running import with_client
from dispatcher.cli.why import agents
from dispatcher.cli.why.narrator import Narrator
from dispatcher.cli.why.schedules import ScheduleStory
from dispatcher.errors import RunNotFound, ScheduleNotFound
from dispatcher.features import Client
from dispatcher.model.durations import to_millis
from dispatcher.model.names import nearest, shown
from dispatcher.model.records import RunInfo, RunStatus, ScheduleInfo
from dispatcher.model.times import find_zone, has_date, localize, parse_instant, parse_time_of_day
from dispatcher.money.prices import Multipliers
from dispatcher.runtime import runtime_of

_STARTED: tuple[RunStatus, ...] = ("running", "succeeded", "failed", "cancelled", "lost")
_PAGE = 500


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Look and act")(why)


def why(
    id: Annotated[str, typer.Argument(help="A schedule's id, or an agent's name.")],
    at: Annotated[
        str | None, typer.Option(help='A past time: 3am, "2027-06-18 03:00" or "2h ago".')
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(help="For --at and the answer, in place of the schedule's zone.")
    ] = None,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Say why a schedule or agent last ran, did not run, and when it runs next."""
    lines = with_client(url, namespace, lambda client: explain(client, id, at, timezone))
    if json:
        print_json({"id": id, "explanation": lines})
    else:
        for line in lines:
            # A line break in a reason must not pass for a sentence of ours.
            print_line(line.replace("\n", "\\n"))


async def explain(
    client: Client, id: str, at: str | None = None, timezone: str | None = None
) -> list[str]:
    schedule, missing = None, ""
    try:
        schedule = await client.schedules.get(id)
    except ScheduleNotFound as error:
        missing = str(error)
    own_zone = schedule.definition.timezone if schedule and schedule.definition else "UTC"
    zone = find_zone(timezone or own_zone)
    words = Narrator(await client.status(), zone)
    moment = None if at is None else _read_moment(at, words.now, zone)
    if schedule is None:
        return await _explain_agent(client, id, moment, words, missing)
    return await _explain_schedule(client, schedule, moment, words)


async def _explain_schedule(
    client: Client, schedule: ScheduleInfo, moment: datetime | None, words: Narrator
) -> list[str]:
    events = await client.audit(schedule.id)
    story = ScheduleStory(schedule, events, words)
    if moment and not story.reaches_back_to(moment):
        # In a quiet namespace the shared stream remembers more than the schedule's own.
        shared = await client.audit(since=schedule.registered_at)
        longer = [event for event in shared if event.get("schedule") == schedule.id]
        story = ScheduleStory(schedule, max(events, longer, key=len), words)
    run = None
    if dispatch := story.run_for(moment or words.now):
        with suppress(RunNotFound):
            run = await (await client.runs.get(dispatch["run_id"])).info()
    if moment:
        return [story.heading(), *story.past(moment, run)]
    prices = Multipliers.of(runtime_of(client).settings)
    # The schedule and its watch may have the same obstacle.
    return [*dict.fromkeys([story.heading(), *story.present(run), *story.advice(prices)])]


async def _explain_agent(
    client: Client, name: str, moment: datetime | None, words: Narrator, no_schedule: str
) -> list[str]:
    board = await client.board.overview()
    agent = next((agent for agent in board.agents if agent.name == name), None)
    if agent is None:
        hint = nearest(name, [agent.name for agent in board.agents])
        raise ScheduleNotFound(f"{no_schedule} There is no agent of that name either.{hint}")
    until = moment or words.now
    day = await client.audit(since=until - timedelta(days=1), until=until)
    return [
        agents.heading(agent),
        *agents.last_run(await _last_run(client, name, until), moment, words),
        *agents.reports([event for event in day if event.get("agent") == name], words),
        *agents.outlook(agent, board.types, words),
    ]


async def _last_run(client: Client, task: str, until: datetime) -> RunInfo | None:
    found: list[RunInfo] = []
    for status in _STARTED:
        cursor = None
        while True:
            page = await client.runs.list(status=status, task=task, limit=_PAGE, cursor=cursor)
            in_time = [run for run in page if run.enqueued_at <= until]
            found += in_time
            if in_time or not (cursor := page.cursor):
                break
    return max(found, key=lambda run: run.enqueued_at, default=None)


def _read_moment(text: str, now: datetime, zone: tzinfo) -> datetime:
    """A time of day means the last time that the clocks showed it."""
    if has_date(text):
        moment = parse_instant(text, zone)
        if moment > now:
            raise ValueError(
                f"--at: {shown(text)} is in the future. Leave it out to see what is next."
            )
        return moment
    with suppress(ValueError):
        clock = parse_time_of_day(text)
        zone = clock.tzinfo or zone
        today = datetime.combine(now.astimezone(zone).date(), clock, tzinfo=None)
        moment = localize(today, zone)
        return moment if moment <= now else localize(today - timedelta(days=1), zone)
    with suppress(ValueError):
        if not text.strip().isdigit():  # "3" could be an hour or a number of seconds
            return now - timedelta(milliseconds=to_millis(text.removesuffix("ago"), name="--at"))
    raise ValueError(f'--at: cannot read {shown(text)}. Write 3am, "2027-06-18 03:00" or "2h ago".')
