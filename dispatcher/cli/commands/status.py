"""`status`: the namespace at a glance."""

import typer

from dispatcher.cli.options import Json, Namespace, Url
from dispatcher.cli.output import print_json, print_line
from dispatcher.cli.running import with_client
from dispatcher.cli.views import print_failures, print_queues, print_workers
from dispatcher.features import Client
from dispatcher.health.findings import Judgement
from dispatcher.health.judgement import judge, read_snapshot
from dispatcher.model.failures import Failures, Trouble
from dispatcher.model.records import Status
from dispatcher.runtime import runtime_of

_QUEUES_SHOWN = 20
_GROUPS_SHOWN = 5
_FAILURES_READ = 10_000


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Look and act")(status)


def status(url: Url = None, namespace: Namespace = None, json: Json = False) -> None:
    """Show the leader, the workers, what is waiting, and what needs attention."""
    if json:
        print_json(with_client(url, namespace, Client.status))
        return
    state, health, failures = with_client(url, namespace, _read)
    leader = f"{state.leader}, term {state.term}" if state.leader else "none"
    print_line(f"Namespace  {state.namespace}")
    print_line(f"Leader     {leader}")
    schedulers = ", ".join(f"{each.name} ({each.version})" for each in state.schedulers)
    print_line(f"Schedulers {schedulers or 'none'}")
    print_line(f"Schedules  {state.schedules:,}")
    print_line("Runs       " + ", ".join(f"{n:,} {name}" for name, n in state.runs.items()) + "\n")
    print_workers(state.workers, state.now)
    print_line("")
    largest_first = sorted(state.queues, key=lambda queue: (-queue.due, -queue.waiting))
    print_queues(largest_first[:_QUEUES_SHOWN], state.now)
    if len(largest_first) > _QUEUES_SHOWN:
        print_line(f"And {len(largest_first) - _QUEUES_SHOWN:,} more: see `dispatcher queues`.")
    for each in failures:
        if each.groups:
            print_line("")
            print_failures(each, most=_GROUPS_SHOWN)
    if health.needing_attention:
        print_line("\nNeeds attention (`dispatcher doctor` says how to mend it):")
        for finding in health.needing_attention:
            print_line(f"  {finding.detail}")


async def _read(client: Client) -> tuple[Status, Judgement, list[Failures]]:
    store = runtime_of(client).store
    snapshot = await read_snapshot(store)
    troubles: list[Trouble] = ["retrying", "failed"]
    failures = [await client.runs.failures(status=x, most=_FAILURES_READ) for x in troubles]
    return snapshot.status, await judge(store, snapshot), failures
