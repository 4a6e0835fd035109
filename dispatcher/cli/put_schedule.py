"""`schedules put`: creates or edits a schedule at run time."""

from typing import Annotated, Any

import typer

from dispatcher.cli.options import Json, Namespace, Url, read_json_object
from dispatcher.cli.output import print_json, print_line, print_table
from dispatcher.cli.running import with_client
from dispatcher.model.records import ScheduleInfo
from dispatcher.model.slot_plans import SchedulePreview

_TRIGGER = "Trigger (exactly one)"


def _trigger(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel=_TRIGGER)


def put(
    id: Annotated[str, typer.Argument(metavar="ID", help="The schedule's id.")],
    task: Annotated[str, typer.Argument(help="The task's name.")],
    args: Annotated[str, typer.Argument(help="Its arguments, as a JSON object.")] = "{}",
    every: Annotated[str | None, _trigger("At a fixed rate, such as 5m.")] = None,
    interval: Annotated[str | None, _trigger("This long after each run.")] = None,
    at: Annotated[str | None, _trigger('Daily, as 17:00, or once, as "2027-03-01 10:00".')] = None,
    cron: Annotated[str | None, _trigger('Five fields, such as "0 2 * * *".')] = None,
    cadence: Annotated[
        str | None, _trigger("Self-paced: economical, ladder, or a Cadence as a JSON object.")
    ] = None,
    after: Annotated[str | None, typer.Option(help="Nothing fires for this long.")] = None,
    max_repeats: Annotated[int | None, typer.Option(help="The number of runs in all.")] = None,
    timezone: Annotated[str | None, typer.Option(help="For --at and --cron; else UTC.")] = None,
    jitter: Annotated[str | None, typer.Option(help="Delay each run by up to this.")] = None,
    overlap: Annotated[str | None, typer.Option(help="skip, queue, allow or replace.")] = None,
    missed_run_policy: Annotated[
        str | None, typer.Option(help="skip, run-once or backfill.")
    ] = None,
    max_backfill: Annotated[int | None, typer.Option(help="The most slots to make up.")] = None,
    grace: Annotated[str | None, typer.Option(help="How late a slot may start.")] = None,
    watch: Annotated[str | None, typer.Option(help="A task whose changes wake it.")] = None,
    watch_every: Annotated[str | None, typer.Option(help="How often the watch runs.")] = None,
    budget: Annotated[str | None, typer.Option(help='As 5/1d, or "9000 tokens/1h".')] = None,
    rearm: Annotated[
        bool, typer.Option("--rearm", help="Have a one-time schedule that has fired fire again.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Store nothing, and print its next slots.")
    ] = False,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Create a schedule, or replace the definition of one that was made at run time."""
    arguments = read_json_object(args, "ARGS")
    options: dict[str, Any] = {
        "every": every,
        "interval": interval,
        "at": at,
        "cron": cron,
        "cadence": None if cadence is None else _read_cadence(cadence),
        "after": after,
        "max_repeats": max_repeats,
        "timezone": timezone,
        "jitter": jitter,
        "overlap": overlap,
        "missed_run_policy": missed_run_policy,
        "max_backfill": max_backfill,
        "grace": grace,
        "watch": watch,
        "watch_every": watch_every,
        "budget": budget,
        "rearm": rearm,
    }
    if dry_run:
        preview = with_client(
            url, namespace, lambda client: client.schedules.preview(id, task, arguments, **options)
        )
        (print_json if json else _print_preview)(preview)
        return
    stored = with_client(
        url, namespace, lambda client: client.schedules.put(id, task, arguments, **options)
    )
    if json:
        print_json(stored)
    else:
        print_line(f"Stored {id}. {outlook(stored)}")
        if stored.warning:
            print_line(f"Warning: {stored.warning}")


def outlook(schedule: ScheduleInfo) -> str:
    slot = schedule.next_fire_time
    return f"Next: {slot:%Y-%m-%d %H:%M:%S} UTC." if slot else f"It is {schedule.status}."


def _print_preview(preview: SchedulePreview) -> None:
    slots = ([slot] for slot in preview.slots)
    print_table([f"Next slots, {preview.trigger}"], slots, empty="It would have no next slot.")
    if preview.warning:
        print_line(f"Warning: {preview.warning}")


def _read_cadence(text: str) -> dict[str, Any]:
    return read_json_object(text, "--cadence") if "{" in text else {"policy": text}
