"""`runs`: list, show, group, retry and cancel."""

from enum import StrEnum
from typing import Annotated, Any, NamedTuple, cast, get_args

import typer

from dispatcher.cli import bulk, completion
from dispatcher.cli.options import Json, Namespace, Url, Yes
from dispatcher.cli.output import confirm, print_json, print_line
from dispatcher.cli.running import with_client
from dispatcher.cli.views import print_failures, print_run, print_runs
from dispatcher.client.guesses import nearest_run, recent_run_ids
from dispatcher.client.runs import MAX_PAGE, Filters
from dispatcher.errors import DispatcherError, RunNotFound
from dispatcher.features import Client
from dispatcher.logs import printable
from dispatcher.model.failures import Trouble
from dispatcher.model.names import nearest
from dispatcher.model.records import RunInfo
from dispatcher.model.search import Among, BulkReport, RunPage, Selection
from dispatcher.runtime import runtime_of
from dispatcher.store import tasks

_MOST_REFUSALS_SHOWN = 10
_MOST_BYTES_FOR_A_ROW = 16 * 1024
_SECONDS_BETWEEN_PROGRESS = 0.25

StatusChoice = StrEnum("StatusChoice", list(get_args(Among)))  # type: ignore[misc]
TroubleChoice = StrEnum("TroubleChoice", list(get_args(Trouble)))  # type: ignore[misc]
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
Key = Annotated[str | None, typer.Option(help="Only runs with this deduplication key.")]
Since = Annotated[
    str | None,
    typer.Option(
        help='Only runs that ended, or else started or fall due, from this time on: as "15m" for '
        'so long ago, or as "2027-03-01 10:00", in UTC unless it has an offset.'
    ),
]
Until = Annotated[str | None, typer.Option(help="Likewise, up to this time.")]
Search = Annotated[
    str | None, typer.Option(help="Only runs with this text in their arguments or their error.")
]
Cause = Annotated[str | None, typer.Option(help="Only this group of `runs failures`.")]
Ids = Annotated[
    list[str] | None, typer.Argument(metavar="[ID]...", autocompletion=completion.complete_run)
]
All = Annotated[bool, typer.Option("--all", help="Every such run, with no filter.")]


def register(cli: typer.Typer) -> None:
    group = typer.Typer()
    group.callback(invoke_without_command=True, help="List, show, retry and cancel runs.")(_bare)
    group.command("list")(list_runs)
    group.command()(show)
    group.command()(failures)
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
    key: Key = None,
    since: Since = None,
    until: Until = None,
    search: Search = None,
    cause: Cause = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 50,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    filters = _given(locals())
    if ctx.invoked_subcommand is None:
        list_runs(status, limit=limit, url=url, namespace=namespace, json=json, **filters)
    elif any((status, filters, url, namespace, json, limit != 50)):
        # Ignoring a filter or a namespace here would act on the wrong runs.
        raise ValueError(f"Put the options after `runs {ctx.invoked_subcommand}`.")


def list_runs(
    status: Status = None,
    task: Task = None,
    queue: Queue = None,
    schedule: Schedule = None,
    parent: Parent = None,
    key: Key = None,
    since: Since = None,
    until: Until = None,
    search: Search = None,
    cause: Cause = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 50,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """List runs: running, waiting, then ended ones, newest first."""
    filters = _given(locals())

    async def read(client: Client) -> tuple[RunPage, str]:
        found = RunPage()
        with bulk.progress_bar("Searching", await _most_to_search(client, status, filters)) as bar:
            while len(found) < limit:
                page = await client.runs.list(
                    status=_named(status),
                    limit=min(limit - len(found), MAX_PAGE),
                    cursor=found.cursor,
                    max_bytes=None if json else _MOST_BYTES_FOR_A_ROW,
                    within=_SECONDS_BETWEEN_PROGRESS,
                    **filters,
                )
                found += page
                found.cursor, found.looked_at = page.cursor, found.looked_at + page.looked_at
                bar(found.looked_at)
                if page.cursor is None:
                    break
        return found, "" if found else await _task_hint(client, task)

    found, hint = with_client(url, namespace, read)
    if json:
        print_json(list(found))
        return
    print_runs([_as_row(run) for run in found], empty=f"No runs match.{hint}")
    if found.cursor:
        print_line("\nThere may be more. Raise --limit, or filter by --status, --task or --since.")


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


def failures(
    status: Annotated[TroubleChoice, typer.Option(help="Which runs.")] = TroubleChoice["failed"],
    task: Task = None,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Group failed, lost or retrying runs by task and error, the largest group first."""
    among = cast(Trouble, status.value)
    found = with_client(url, namespace, lambda c: c.runs.failures(status=among, task=task))
    if json:
        print_json(found)
        return
    print_failures(found)
    if found.groups and among == "failed":
        print_line("\nTo retry one group: `dispatcher runs retry --task TASK --cause CAUSE`.")


def retry(
    ids: Ids = None,
    status: Status = None,
    task: Task = None,
    queue: Queue = None,
    schedule: Schedule = None,
    parent: Parent = None,
    key: Key = None,
    since: Since = None,
    until: Until = None,
    search: Search = None,
    cause: Cause = None,
    everything: All = False,
    yes: Yes = False,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Start runs again: those named, or the failed ones that match.

    Lost and cancelled runs are retried by id or with --status. A lost one may have executed.
    """
    _act(_RETRY, ids, _named(status), _given(locals()), everything, yes, url, namespace, json)


def cancel(
    ids: Ids = None,
    status: Status = None,
    task: Task = None,
    queue: Queue = None,
    schedule: Schedule = None,
    parent: Parent = None,
    key: Key = None,
    since: Since = None,
    until: Until = None,
    search: Search = None,
    cause: Cause = None,
    everything: All = False,
    yes: Yes = False,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Cancel runs: those named, or the waiting and running ones that match.

    A schedule's next slot is a waiting run too. Cancelling it skips that slot.
    """
    _act(_CANCEL, ids, _named(status), _given(locals()), everything, yes, url, namespace, json)


class _Action(NamedTuple):
    verb: str
    past: str
    usual: tuple[Among, ...]
    possible: tuple[Among, ...]


_RETRY = _Action("Retry", "retried", ("failed",), ("failed", "lost", "cancelled"))
_CANCEL = _Action("Cancel", "cancelled", ("waiting", "running"), ("waiting", "running", "retrying"))


def _act(
    action: _Action,
    ids: list[str] | None,
    status: Among | None,
    filters: dict[str, Any],
    everything: bool,
    yes: bool,
    url: str | None,
    namespace: str | None,
    json: bool,
) -> None:
    if bool(ids) == bool(status or filters or everything):
        raise ValueError("Give either run ids, or --all, or filters such as --status and --task.")
    if status and status not in action.possible:
        raise ValueError(f"Only {' or '.join(action.possible)} runs can be {action.past}.")
    statuses = (status,) if status else action.usual

    async def select(client: Client) -> Selection:
        with bulk.progress_bar("Finding runs") as bar:
            return await client.runs.select(status=statuses, progress=bar, **filters)

    async def apply(client: Client) -> BulkReport:
        act = client.runs.retry_many if action is _RETRY else client.runs.cancel_many
        return await bulk.apply(client, chosen, act, action.verb)

    if not (chosen := list(dict.fromkeys(ids or ()))):
        # Acting on this list alone means that the count asked about holds.
        selection = with_client(url, namespace, select)
        chosen = selection.ids
        confirm(_question(action, statuses, filters, selection), yes=yes or not chosen)

    report = with_client(url, namespace, apply)
    if json:
        print_json({action.past: report.done, "refused": report.refused})
    elif report.done or not ids:
        print_line(f"{action.past.capitalize()} {_runs(len(report.done))}.")
        if report.stopping:
            still = f"Still running, and told to stop: {len(report.stopping):,}."
            print_line(f"{still} Each ends when its handler does, and commits nothing.")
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


def _question(
    action: _Action, statuses: tuple[Among, ...], filters: dict[str, Any], selection: Selection
) -> str:
    words = {"since": "since", "until": "until", "search": "that mention"}
    narrowed = "".join(
        f" {words.get(name, f'of {name}')} {value!r}" for name, value in filters.items()
    )
    question = f"{action.verb} {_runs(len(selection.ids), ' or '.join(statuses))}{narrowed}?"
    if action is _RETRY and selection.may_have_run:
        warning = f"At-most-once runs among them that had started: {selection.may_have_run:,}."
        return f"{warning} A retry may repeat their effect. {question}"
    return question


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """The filters among a command's options."""
    return {name: options[name] for name in Filters.__annotations__ if options[name] is not None}


async def _most_to_search(
    client: Client, status: StatusChoice | None, filters: dict[str, Any]
) -> int | None:
    """Known only for a search of text that no look-up has narrowed."""
    if "search" not in filters or filters.keys() & {"key", "since", "until"}:
        return None
    counts = (await client.status()).runs
    return sum(count for name, count in counts.items() if status in (None, name)) or None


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


def _named(status: StatusChoice | None) -> Among | None:
    return None if status is None else cast(Among, status.value)


def _runs(count: int, kind: str = "") -> str:
    return " ".join(filter(None, (f"{count:,}", kind, "run" if count == 1 else "runs")))
