"""`queues`: what is waiting, and who can take it."""

from typing import Annotated

import typer

from dispatcher.cli.completion import complete_queue
from dispatcher.cli.options import Json, Namespace, Url
from dispatcher.cli.output import print_json, print_line
from dispatcher.cli.running import with_client
from dispatcher.cli.views import print_queues, print_runs, print_workers
from dispatcher.features import Client
from dispatcher.model.names import check_name, nearest
from dispatcher.model.records import RunInfo, Status

_RUNS_SHOWN = 10


def register(cli: typer.Typer) -> None:
    group = typer.Typer()
    group.callback(invoke_without_command=True, help="Show what waits in each queue.")(_bare)
    group.command("list")(list_queues)
    group.command()(show)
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
    state = with_client(url, namespace, lambda client: client.status())
    if json:
        print_json(state.queues)
    else:
        print_queues(state.queues, state.now)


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
    if json:
        print_json({"queue": name, "tasks": tasks, "workers": workers, "runs": list(runs)})
        return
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
