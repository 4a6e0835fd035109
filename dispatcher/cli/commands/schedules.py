"""`schedules`: lists, shows and steers the stored schedules."""

from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import Annotated, Any, cast, get_args

import typer
from pydantic_core import to_json

from dispatcher.cli import options
from dispatcher.cli.output import cell, confirm, print_json, print_line, print_table
from dispatcher.cli.put_schedule import outlook, put
from dispatcher.cli.running import with_client
from dispatcher.features import Client
from dispatcher.model.durations import format_millis
from dispatcher.model.records import BackfillInfo, MissedSlots, ScheduleInfo, WatchInfo
from dispatcher.model.redaction import hide_arguments
from dispatcher.model.slot_plans import BackfillSlot
from dispatcher.model.times import find_zone
from dispatcher.store.schedule_search import ScheduleGroup

Id = Annotated[str, typer.Argument(metavar="ID", help="The schedule's id.")]
Prefix = Annotated[str | None, typer.Option(help="Only ids that start with this.")]
Search = Annotated[str | None, typer.Option(help="Only with this text in the id or the task.")]
GroupChoice = StrEnum("GroupChoice", list(get_args(ScheduleGroup)))  # type: ignore[misc]
Among = Annotated[GroupChoice | None, typer.Option(help="Only those that are so.")]
Limit = Annotated[int, typer.Option(help="How many to list.")]
Cursor = Annotated[str | None, typer.Option(help="Go on after this id.")]
_INSTANT = 'Such as "2027-03-01 10:00": in the schedule\'s zone, unless it ends in Z or an offset.'


def register(cli: typer.Typer) -> None:
    group = typer.Typer(help="List, show and steer schedules. On its own, lists them.")
    group.callback(invoke_without_command=True)(_by_default)
    group.command("list")(list_schedules)
    for command in (show, put, pause, resume, trigger, backfill, stop_backfill, delete):
        group.command()(command)
    cli.add_typer(group, name="schedules", rich_help_panel="Look and act")


def _by_default(
    context: typer.Context,
    url: options.Url = None,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
) -> None:
    if context.invoked_subcommand is None:
        list_schedules(url=url, namespace=namespace, as_json=as_json)
    elif url or namespace or as_json:
        # Ignoring them would act on the wrong namespace.
        raise ValueError(f"Put the options after `{context.invoked_subcommand}`, not before it.")


def list_schedules(
    prefix: Prefix = None,
    search: Search = None,
    among: Among = None,
    limit: Limit = 100,
    cursor: Cursor = None,
    url: options.Url = None,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
) -> None:
    """List schedules in the order of their ids."""
    group = None if among is None else cast(ScheduleGroup, among.value)
    page = with_client(
        url,
        namespace,
        lambda client: client.schedules.list(
            prefix=prefix, search=search, among=group, limit=limit, cursor=cursor
        ),
    )
    if as_json:
        print_json(list(page))
    else:
        rows = (
            (s.id, s.task, _trigger(s), _state(s), s.next_fire_time, s.iteration, s.last_status)
            for s in page
        )
        columns = ("ID", "Task", "Trigger", "Status", "Next", "Runs", "Last run")
        print_table(
            columns, rows, empty="No schedules match." if search or among else "No schedules."
        )
    if page.cursor is not None:
        typer.echo(f"There are more: add --cursor {page.cursor!r}.", err=True)


def show(
    id: Id,
    url: options.Url = None,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
) -> None:
    """Show one schedule's definition and state."""
    schedule = with_client(url, namespace, lambda client: client.schedules.get(id))
    if as_json:
        print_json(schedule)
    else:
        facts = [(name, value) for name, value in _facts(schedule).items() if value is not None]
        print_table(("Schedule", schedule.id), facts)


def pause(
    id: Id,
    url: options.Url = None,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
) -> None:
    """Start no more runs. One that has started goes on to its end."""
    schedule = _steer(url, namespace, id, lambda client: client.schedules.pause(id))
    _answer(as_json, schedule, f"Paused {id}.")


def resume(
    id: Id,
    url: options.Url = None,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
) -> None:
    """Go on from the next future slot."""
    schedule = _steer(url, namespace, id, lambda client: client.schedules.resume(id))
    _answer(as_json, schedule, f"Resumed {id}. {outlook(schedule)}")


def trigger(
    id: Id,
    url: options.Url = None,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
) -> None:
    """Run a schedule once now, paused or not, and print the run's id."""
    run = with_client(url, namespace, lambda client: client.schedules.trigger(id))
    _answer(as_json, {"id": run.id}, run.id)


def backfill(
    id: Id,
    start: Annotated[str, typer.Argument(help=_INSTANT)],
    end: Annotated[str, typer.Argument(help="Likewise. Both ends are included.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the slots, and which would run.")
    ] = False,
    url: options.Url = None,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
) -> None:
    """Run past slots, oldest first and one at a time, and print the runs' ids."""
    if dry_run:
        plan = with_client(url, namespace, lambda c: c.schedules.preview_backfill(id, start, end))
        if as_json:
            print_json(plan)
        else:
            columns = (f"Slot ({plan.timezone})", "So far", "Would run")
            rows = ((slot.at, _so_far(slot), slot.will_run) for slot in plan.slots)
            print_table(columns, rows, empty="That range has no past slot.")
        return
    runs = with_client(url, namespace, lambda client: client.schedules.backfill(id, start, end))
    ids = [run.id for run in runs]
    none = "Nothing to run: that range has no past slot without a run."
    _answer(as_json, [{"id": run_id} for run_id in ids], "\n".join(ids) or none)


def stop_backfill(
    id: Id,
    url: options.Url = None,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
) -> None:
    """Cancel the backfilled runs that have not started. One that has goes on to its end."""
    report = with_client(url, namespace, lambda client: client.schedules.stop_backfill(id))
    text = f"Cancelled the backfilled runs that had not started: {len(report.done):,}."
    _answer(as_json, {"cancelled": report.done}, text if report.done else "No backfill is waiting.")


def delete(
    id: Id,
    yes: options.Yes = False,
    url: options.Url = None,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
) -> None:
    """Remove a run-time or retired schedule, with its audit."""
    confirm(f"Delete the schedule {id}?", yes=yes)
    with_client(url, namespace, lambda client: client.schedules.delete(id))
    _answer(as_json, {"id": id, "deleted": True}, f"Deleted {id}.")


def _steer(
    url: str | None, namespace: str | None, id: str, action: Callable[[Client], Awaitable[None]]
) -> ScheduleInfo:
    async def act(client: Client) -> ScheduleInfo:
        await action(client)
        return await client.schedules.get(id)

    return with_client(url, namespace, act)


def _answer(as_json: bool, data: object, text: str) -> None:
    if as_json:
        print_json(data)
    else:
        print_line(text)


def _trigger(schedule: ScheduleInfo) -> str | None:
    return schedule.definition.describe() if schedule.definition else None


def _facts(schedule: ScheduleInfo) -> dict[str, Any]:
    facts = {
        "Task": schedule.task,
        "Trigger": _trigger(schedule),
        "Status": _state(schedule),
        "Error": schedule.error,
        "Warning": schedule.warning,
        "Held back": schedule.wait_reason,
        "Made": "by the app" if schedule.declared else "at run time",
        "Registered": schedule.registered_at,
        "Next": schedule.next_fire_time,
        "Because": schedule.next_reason,
        "Runs": schedule.iteration,
        "In flight": schedule.current_run_id,
        "Last run": schedule.last_run_id and f"{schedule.last_run_id} ({schedule.last_status})",
        "Last success": schedule.last_success_at,
        "Last missed": schedule.missed and _missed(schedule.missed),
        "Backfill": schedule.backfill and _backfill(schedule.backfill),
        "Audit cut before": schedule.history_from,
        "Watch": schedule.watch and _watch(schedule.watch),
        "Last change": schedule.watch and schedule.watch.changed_at,
        **{
            f"Reminder {n}": f"{each.at:%Y-%m-%d %H:%M:%S} UTC: {each.reason}"
            for n, each in enumerate(schedule.reminders, 1)
        },
    }
    if (definition := schedule.definition) is None:
        return facts
    slot, zone = schedule.next_fire_time, definition.timezone
    return facts | {
        "Next, local": slot.astimezone(find_zone(zone)) if slot and zone != "UTC" else None,
        "Arguments": to_json(hide_arguments(definition.args, schedule.redacted)).decode(),
        "Overlap": definition.overlap,
        "Missed slots": f"{definition.missed_run_policy} (grace "
        f"{format_millis(definition.grace_ms)}, max_backfill {definition.max_backfill})",
        "After": format_millis(definition.after_ms) if definition.after_ms else None,
        "Jitter": format_millis(definition.jitter_ms) if definition.jitter_ms else None,
        "Max repeats": definition.max_repeats,
        "Budget": definition.budget and definition.budget.describe(),
    }


def _state(schedule: ScheduleInfo) -> str:
    return schedule.status + (", LATE" if schedule.late else "")


def _so_far(slot: BackfillSlot) -> str:
    if slot.status is None:
        return "ran; its record is gone" if slot.ran else "no run on record"
    return f"ran: {slot.status}" if slot.ran else f"not started: {slot.status}"


def _missed(missed: MissedSlots) -> str:
    return f"{missed.count:,}, from {cell(missed.first).plain} to {cell(missed.last).plain}"


def _backfill(backfill: BackfillInfo) -> str:
    running = "1 running, " if backfill.running else ""
    up_to = f", up to the slot of {cell(backfill.last_slot).plain}" if backfill.waiting else ""
    return f"{running}{backfill.waiting:,} waiting{up_to}"


def _watch(watch: WatchInfo) -> str:
    failing = f"; has failed {watch.failures:,} in a row: {watch.error}" if watch.failures else ""
    return f"{watch.task}, every {format_millis(round(watch.every_seconds * 1000))}{failing}"
