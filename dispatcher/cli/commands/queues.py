"""`queues`: what is waiting, who can take it, and pausing it."""

from typing import Annotated

import typer

from dispatcher.cli.completion import complete_queue, complete_task
from dispatcher.cli.options import Json, Namespace, Url
from dispatcher.cli.output import print_json, print_line
from dispatcher.cli.running import with_client
from dispatcher.cli.views import print_queues, print_runs, print_workers
from dispatcher.features import Client
from dispatcher.model.names import check_name, nearest
from dispatcher.model.records import QueueInfo, RunInfo, Status

_RUNS_SHOWN = 10

AQueue = Annotated[str | None, typer.Argument(metavar="[QUEUE]", autocompletion=complete_queue)]
ATask = Annotated[
    str | None, typer.Option(help="A task, in place of a queue.", autocompletion=complete_task)
]


def register(cli: typer.Typer) -> None:
    group = typer.Typer()
    group.callback(invoke_without_command=True, help="Show what waits in each queue.")(_bare)
    group.command("list")(list_queues)
    for command in (show, pause, resume):
        group.command()(command)
    cli.add_typer(group, name="queues", rich_help_panel="Look and act")


def _bare(
    ctx: typer.Context, url: Url = None, namespace: Namespace = None, json: Json = False
) -> None:
    if ctx.invoked_subcommand is None:
        list_queues(url, namespace, json)
    elif url or namespace or json:
        raise ValueError(f"Put the options after `queues {ctx.invoked_subcommand}`.")


def list_queues(url: Url = None, namespace: Namespace = None, json: Json = False) -> None:
    """List waiting runs by queue and task: how many, how late, and whether they have a worker."""

    async def read(client: Client) -> tuple[Status, list[QueueInfo]]:
        return await client.status(), await client.queues.list()

    state, queues = with_client(url, namespace, read)
    if json:
        print_json(queues)
    else:
        print_queues(sorted(queues, key=lambda queue: -queue.waiting), state.now)


def pause(
    queue: AQueue = None,
    task: ATask = None,
    reason: Annotated[str | None, typer.Option(help="For the audit, status and doctor.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Even if nothing uses it yet.")] = False,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Start no more runs of a queue or a task. Running work ends, and enqueues are accepted."""
    changed = with_client(
        url,
        namespace,
        lambda client: client.queues.pause(queue, task=task, reason=reason, force=force),
    )
    _report(queue, task, "is paused" if changed else "was paused already", changed, json)


def resume(
    queue: AQueue = None,
    task: ATask = None,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """End the pause of a queue or a task."""
    changed = with_client(url, namespace, lambda client: client.queues.resume(queue, task=task))
    _report(queue, task, "is resumed" if changed else "was not paused", changed, json)


def _report(queue: str | None, task: str | None, state: str, changed: bool, json: bool) -> None:
    kind, name = ("queue", queue) if task is None else ("task", task)
    if json:
        print_json({kind: name, "changed": changed})
    else:
        print_line(f"The {kind} {name!r} {state}.")


def show(
    name: Annotated[str, typer.Argument(metavar="QUEUE", autocompletion=complete_queue)],
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Show one queue: its tasks, its workers and some of its waiting runs."""
    check_name(name, kind="queue name")

    async def read(client: Client) -> tuple[Status, list[RunInfo]]:
        state = await client.status()
        return state, await client.runs.list(status="waiting", queue=name, limit=_RUNS_SHOWN)

    state, runs = with_client(url, namespace, read)
    tasks = [each for each in state.queues if each.queue == name]
    workers = [each for each in state.workers if not each.queues or name in each.queues]
    paused = any(each.queue == name for each in state.pauses)
    if json:
        print_json(
            {
                "queue": name,
                "paused": paused,
                "tasks": tasks,
                "workers": workers,
                "runs": list(runs),
            }
        )
        return
    if paused:
        print_line(f"The queue {name!r} is paused.\n")
    if tasks:
        print_queues(tasks, state.now)
        print_line("")
        print_runs(runs, empty="")
    else:
        # A queue exists only while something waits in it, so an unknown name is no error.
        hint = nearest(name, [each.queue for each in state.queues])
        print_line(f"Nothing is waiting in {name!r}.{hint}")
    print_line("")
    print_workers(workers, state.now)
