"""`check`: validates an app or a task file without Redis, and shows when its schedules fire."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from dispatcher.cli import options
from dispatcher.cli.apps import load_app
from dispatcher.cli.output import print_json, print_line
from dispatcher.declare.registry import compile_all, feature_warnings, prepared_schedules
from dispatcher.declare.taskfile import json_schema, read_task_file
from dispatcher.logs import printable
from dispatcher.model import times
from dispatcher.model.redaction import hide_in_schedule
from dispatcher.model.schedule import ScheduleDefinition
from dispatcher.model.slots import first_slots
from dispatcher.money.prices import Multipliers
from dispatcher.runtime import runtime_of
from dispatcher.settings import load_settings


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Check")(check)


def _print_schema(asked: bool) -> None:
    if asked:
        print_json(json_schema())
        raise typer.Exit


def check(
    target: Annotated[
        str, typer.Argument(metavar="APP|FILE", help="An app as module:attribute, or a task file.")
    ],
    count: Annotated[int, typer.Option(min=0, max=1000, help="Slots to show for each.")] = 3,
    start: Annotated[str | None, typer.Option(help="As if deployed then, in UTC, not now.")] = None,
    timezone: Annotated[str, typer.Option(help="For a file: the zone of its app.")] = "UTC",
    as_json: options.Json = False,
    schema: Annotated[
        bool,
        typer.Option(
            "--schema", is_eager=True, callback=_print_schema, help="Print task files' JSON Schema."
        ),
    ] = False,
) -> None:
    """Validate declarations without Redis, and print each schedule with its next slots."""
    since = times.to_epoch_millis(times.parse_instant(start, UTC) if start else datetime.now(UTC))
    if _is_file(target):
        definitions = read_task_file(target, default_timezone=times.zone_name(timezone))
        scope = ". To check handlers and their arguments too, check the app that loads it"
        settings, others = load_settings(), []
    else:
        app = load_app(target)
        compile_all(runtime_of(app))
        definitions = [
            hide_in_schedule(schedule.definition, schedule.fields.get("redact", ()))
            for schedule in prepared_schedules(runtime_of(app))
        ]
        scope = f" and {_counted(len(runtime_of(app).tasks), 'task')}"
        settings, others = runtime_of(app).settings, feature_warnings(runtime_of(app))
    prices = Multipliers.of(settings)
    reports = [_report(definition, since, count, prices) for definition in definitions]
    for warning in others:
        typer.echo(printable(f"Warning: {warning}"), err=True)
    if as_json:
        print_json(reports)
        return
    for definition, report in zip(definitions, reports, strict=True):
        print_line(f"{definition.id}: {definition.task}, {report['trigger']}")
        for utc, local in zip(report["slots"], report["local_slots"], strict=True):
            beside = f"  =  {utc:%Y-%m-%d %H:%M:%S} UTC" if definition.timezone != "UTC" else ""
            print_line(f"  {local:%a %Y-%m-%d %H:%M:%S %Z}{beside}")
        if report["note"]:
            print_line(f"  ({report['note']})")
        for warning in report["warnings"]:
            print_line(f"  Warning: {warning}")
    print_line(f"No errors in {_counted(len(definitions), 'schedule')}{scope}.")


def _is_file(target: str) -> bool:
    if target.endswith(".py"):
        return False  # `load_app` says how to name the app in it
    return Path(target).is_file() or target.lower().endswith((".yaml", ".yml", ".json"))


def _report(
    definition: ScheduleDefinition, since: int, count: int, prices: Multipliers
) -> dict[str, Any]:
    slots = [times.to_datetime(slot) for slot in first_slots(definition, since, count)]
    zone = times.find_zone(definition.timezone)
    notes = {
        "every": "if new: a stored schedule keeps its grid",
        "interval": "if new, and if runs take no time",
        "self-paced": "then whenever each run decides",
    }
    is_past = definition.once_at_ms is not None and definition.once_at_ms < since
    past = "that time is past: it runs at once, unless it has already fired"
    warnings = definition.warning(), definition.cadence and definition.cadence.advice(prices)
    return {
        "id": definition.id,
        "task": definition.task,
        "trigger": definition.describe(),
        "slots": slots,
        "local_slots": [slot.astimezone(zone) for slot in slots],
        "note": past if is_past else notes.get(definition.kind),
        "warnings": [*filter(None, warnings)],
        "definition": definition,
    }


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
