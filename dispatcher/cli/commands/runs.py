"""`runs`: list, show, retry and cancel."""

from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import Annotated, NamedTuple

import typer

from dispatcher.cli import bulk, completion
from dispatcher.cli.options import Json, Namespace, Url, Yes
from dispatcher.cli.output import confirm, print_json, print_line
from dispatcher.cli.running import with_client
from dispatcher.cli.views import print_run, print_runs
from dispatcher.client.guesses import nearest_run, recent_run_ids
from dispatcher.client.runs import MAX_PAGE, STATUSES
from dispatcher.errors import Conflict, DispatcherError, RunNotFound
from dispatcher.features import Client
from dispatcher.logs import printable
from dispatcher.model.names import nearest
from dispatcher.model.payloads import storable_text
from dispatcher.model.records import Page, RunInfo, RunStatus
from dispatcher.runtime import runtime_of
from dispatcher.store import runs as stored_runs
from dispatcher.store import tasks

_MOST_REFUSALS_SHOWN = 10
_MOST_BYTES_FOR_A_ROW = 16 * 1024

StatusChoice = StrEnum("StatusChoice", list(STATUSES))  # type: ignore[misc]
Status = Annotated[StatusChoice | None, typer.Option(help="Only runs with this status.")]
Task = Annotated[
    str | None, typer.Option(help="Only this task's.", autocompletion=completion.complete_task)
]
Queue = Annotated[
    str | None, typer.Option(help="Only this queue's.", autocompletion=completion.complete_queue)
]
Schedule = Annotated[
    str | None,
    typer.Option(help="Only this schedule's.", autocompletion=completion.complete_schedule),
]
Parent = Annotated[
    str | None,
    typer.Option(help="Only the children of this run.", autocompletion=completion.complete_run),
]
Ids = Annotated[
    list[str] | None, typer.Argument(metavar="[ID]...", autocompletion=completion.complete_run)
]
All = Annotated[bool, typer.Option("--all", help="Every such run, with no filter.")]


def register(cli: typer.Typer) -> None:
    group = typer.Typer()
    group.callback(invoke_without_command=True, help="List, show, retry and cancel runs.")(_bare)
    group.command("list")(list_runs)
    group.command()(show)
    group.command()(retry)
    group.command()(cancel)
    cli.add_typer(group, name="runs", rich_help_panel="Look and act")


def _bare(
    ctx: typer.Context,
    status: Status = None,
    task: Task = None,
    queue: Queue = None,
    schedule: Schedule = None,
    parent: Parent = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 50,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    if ctx.invoked_subcommand is None:
        list_runs(status, task, queue, schedule, parent, limit, url, namespace, json)
    elif any((status, task, queue, schedule, parent, url, namespace, json, limit != 50)):
        # Ignoring a filter or a namespace here would act on the wrong runs.
        raise ValueError(f"Put the options after `runs {ctx.invoked_subcommand}`.")


def list_runs(
    status: Status = None,
    task: Task = None,
    queue: Queue = None,
    schedule: Schedule = None,
    parent: Parent = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 50,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """List runs: running, waiting, then ended ones, newest first."""

    async def read(client: Client) -> tuple[Page[RunInfo], str]:
        found = Page[RunInfo]()
        while len(found) < limit:
            page = await client.runs.list(
                status=_named(status),
                task=task,
                queue=queue,
                schedule=schedule,
                parent=parent,
                limit=min(limit - len(found), MAX_PAGE),
                cursor=found.cursor,
                max_bytes=None if json else _MOST_BYTES_FOR_A_ROW,
            )
            found += page
            found.cursor = page.cursor
            if page.cursor is None:
                break
        return found, "" if found else await _task_hint(client, task)

    found, hint = with_client(url, namespace, read)
    if json:
        print_json(list(found))
        return
    print_runs([_as_row(run) for run in found], empty=f"No runs match.{hint}")
    if found.cursor:
        print_line("\nThere may be more. Raise --limit, or filter by --status or --task.")


def show(
    id: Annotated[str, typer.Argument(metavar="ID", autocompletion=completion.complete_run)],
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Show one run: its arguments, its attempts, and its result or traceback."""

    async def read(client: Client) -> RunInfo:
        try:
            return await (await client.runs.get(id)).info()
        except RunNotFound as error:
            hint = nearest_run(id, await recent_run_ids(client))
            raise DispatcherError(f"{error}{hint}") from None

    run = with_client(url, namespace, read)
    if json:
        print_json(run)
    else:
        print_run(run)


def retry(
    ids: Ids = None,
    status: Status = None,
    task: Task = None,
    queue: Queue = None,
    schedule: Schedule = None,
    parent: Parent = None,
    everything: All = False,
    yes: Yes = False,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Start runs again: those named, or the failed ones that match.

    Lost and cancelled runs are retried by id or with --status. A lost one may have executed.
    """
    filters = {"task": task, "queue": queue, "schedule": schedule, "parent": parent}
    _act(_RETRY, ids, _named(status), filters, everything, yes, url, namespace, json)


def cancel(
    ids: Ids = None,
    status: Status = None,
    task: Task = None,
    queue: Queue = None,
    schedule: Schedule = None,
    parent: Parent = None,
    everything: All = False,
    yes: Yes = False,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Cancel runs: those named, or the waiting and running ones that match.

    A schedule's next slot is a waiting run too. Cancelling it skips that slot.
    """
    filters = {"task": task, "queue": queue, "schedule": schedule, "parent": parent}
    _act(_CANCEL, ids, _named(status), filters, everything, yes, url, namespace, json)


class _Action(NamedTuple):
    verb: str
    past: str
    usual: tuple[RunStatus, ...]
    possible: tuple[RunStatus, ...]
    one: Callable[[Client, str], Awaitable[None]]


async def _retry_one(client: Client, id: str) -> None:
    await stored_runs.retry(runtime_of(client).store, id)


async def _cancel_one(client: Client, id: str) -> None:
    if not await stored_runs.cancel(runtime_of(client).store, id):
        raise Conflict(f"Run {id} had already ended.")


_RETRY = _Action("Retry", "retried", ("failed",), ("failed", "lost", "cancelled"), _retry_one)
_CANCEL = _Action(
    "Cancel", "cancelled", ("waiting", "running"), ("waiting", "running"), _cancel_one
)


def _act(
    action: _Action,
    ids: list[str] | None,
    status: RunStatus | None,
    filters: dict[str, str | None],
    everything: bool,
    yes: bool,
    url: str | None,
    namespace: str | None,
    json: bool,
) -> None:
    given = {name: value for name, value in filters.items() if value is not None}
    if bool(ids) == bool(status or given or everything):
        raise ValueError(
            "Give either run ids, or any of --status, --task, --queue, --schedule, --parent "
            "and --all."
        )
    if status and status not in action.possible:
        raise ValueError(f"Only {' or '.join(action.possible)} runs can be {action.past}.")
    statuses = (status,) if status else action.usual
    chosen = list(dict.fromkeys(storable_text(id, 1000) for id in ids or ()))
    if not ids:
        # Oldest first, so that retried runs keep their order.
        chosen = with_client(url, namespace, lambda c: bulk.select(c, statuses, **given))[
            :: -1 if action is _RETRY else 1
        ]
        of = "".join(f" of {name} {value!r}" for name, value in given.items())
        question = f"{action.verb} {_runs(len(chosen), ' or '.join(statuses))}{of}?"
        confirm(question, yes=yes or not chosen)

    report = with_client(
        url, namespace, lambda c: bulk.apply(c, chosen, lambda id: action.one(c, id), action.verb)
    )
    if json:
        print_json({action.past: report.done, "refused": report.refused})
    elif report.done or not ids:
        print_line(f"{action.past.capitalize()} {_runs(len(report.done))}.")
    if report.interruption:
        raise DispatcherError(f"Stopped part of the way. Run it again. {report.interruption}")
    reasons = list(report.refused.values())
    if len(reasons) > _MOST_REFUSALS_SHOWN:
        reasons[_MOST_REFUSALS_SHOWN:] = [f"And {len(reasons) - _MOST_REFUSALS_SHOWN:,} more."]
    if reasons and ids:
        raise DispatcherError("\n".join(reasons))
    # A run that moved on between the question and the act is no error.
    for reason in reasons:
        typer.echo(printable(reason), err=True)


def _as_row(run: RunInfo) -> RunInfo:
    """A table shows the arguments, or else why it cannot."""
    if "args" in run.omitted:
        return run.model_copy(update={"args": "large arguments: see `runs show`", "redacted": []})
    if run.args_dropped:
        return run.model_copy(update={"args": "arguments dropped to free memory", "redacted": []})
    return run


async def _task_hint(client: Client, task: str | None) -> str:
    names = await tasks.declared_queues(runtime_of(client).store) if task else {}
    return nearest(task, names) if task and task not in names else ""


def _named(status: StatusChoice | None) -> RunStatus | None:
    return next((name for name in STATUSES if name == status), None)


def _runs(count: int, kind: str = "") -> str:
    return " ".join(filter(None, (f"{count:,}", kind, "run" if count == 1 else "runs")))
