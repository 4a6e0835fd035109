"""`audit`: prints the decisions made about schedules and the fleet."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer
from pydantic_core import to_json

from dispatcher.cli import options
from dispatcher.cli.output import cell, print_json, print_table
from dispatcher.cli.running import with_client
from dispatcher.errors import ScheduleNotFound
from dispatcher.features import Client
from dispatcher.model.durations import to_millis
from dispatcher.model.times import has_date, parse_instant, to_datetime
from dispatcher.runtime import runtime_of

_WHEN = 'An age such as 2h, or an instant such as "2027-03-01 10:00", in UTC unless it says.'
_IN_OTHER_COLUMNS = ("ts", "event", "schedule", "level")


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Look and act")(audit)


def audit(
    id: Annotated[
        str | None, typer.Argument(metavar="[SCHEDULE]", help="Only this schedule's events.")
    ] = None,
    schedule: Annotated[str | None, typer.Option(help="The same, as an option.")] = None,
    event: Annotated[str | None, typer.Option(help="Only this kind, such as slots_missed.")] = None,
    since: Annotated[str | None, typer.Option(help=_WHEN)] = None,
    until: Annotated[str | None, typer.Option(help="Likewise.")] = None,
    limit: Annotated[int, typer.Option(help="Show the newest so many.")] = 100,
    url: options.Url = None,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
) -> None:
    """Print dispatches, skipped and missed slots, lost leases and leader changes, oldest first."""
    if id and schedule and id != schedule:
        raise ValueError(f"Name one schedule, not both {id!r} and {schedule!r}.")
    wanted = id or schedule

    async def read(client: Client) -> tuple[list[dict[str, Any]], datetime | None]:
        now = to_datetime(await runtime_of(client).store.now())
        first, last = _instant(since, now, "--since"), _instant(until, now, "--until")
        events = await client.audit(wanted, event=event, since=first, until=last, limit=limit)
        cut = None
        if wanted and len(events) < limit:
            try:
                cut = (await client.schedules.get(wanted)).history_from
            except ScheduleNotFound:
                if not events:  # a misspelt id must not pass for a quiet schedule
                    raise
        return events, cut if cut and (first is None or first < cut) else None

    events, cut = with_client(url, namespace, read)
    if as_json:
        print_json(events)
    else:
        rows = (
            (each["ts"], each.get("schedule"), each["event"], _details(each)) for each in events
        )
        print_table(("Time", "Schedule", "Event", "Details"), rows, empty="No events.")
    if cut:
        typer.echo(f"Its events before {cell(cut).plain} are no longer kept.", err=True)


def _instant(text: str | None, now: datetime, name: str) -> datetime | None:
    if text is None:
        return None
    if has_date(text):
        return parse_instant(text, UTC)
    return max(now - timedelta(milliseconds=to_millis(text, name=name)), to_datetime(0))


def _details(event: dict[str, Any]) -> str:
    details = {name: value for name, value in event.items() if name not in _IN_OTHER_COLUMNS}
    reason = details.pop("reason", None)
    if details.pop("at_least", False):
        details["count"] = f"{details['count']}+"
    if "fire_time" in details and details.get("count") == 1:
        details = {"fire_time": details["fire_time"]}
    pairs = " ".join(f"{name}={_text(value)}" for name, value in details.items())
    return "; ".join(filter(None, (reason, pairs)))


def _text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value).decode().strip('"')
