"""`status`: the namespace at a glance."""

import typer

from dispatcher.cli.options import Json, Namespace, Url
from dispatcher.cli.output import print_json, print_line, print_table
from dispatcher.cli.running import with_client


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Look and act")(status)


def status(url: Url = None, namespace: Namespace = None, json: Json = False) -> None:
    """Show the leader, the workers and what is waiting."""
    state = with_client(url, namespace, lambda client: client.status())
    if json:
        print_json(state)
        return
    leader = f"{state.leader}, term {state.term}" if state.leader else "none"
    print_line(f"Namespace  {state.namespace}")
    print_line(f"Leader     {leader}")
    print_line(f"Schedules  {state.schedules:,}")
    print_line("Runs       " + ", ".join(f"{n:,} {name}" for name, n in state.runs.items()) + "\n")
    print_table(
        ["Worker", "Running", "Slots", "Queues", "Alive"],
        [
            (
                each.name,
                each.running,
                each.concurrency,
                ", ".join(each.queues or ["all"]),
                each.alive,
            )
            for each in state.workers
        ],
        empty="No workers.",
    )
    print_line("")
    print_table(
        ["Queue", "Task", "Waiting", "Due", "Next due", "Has a worker"],
        [(q.queue, q.task, q.waiting, q.due, q.next_due_at, q.has_worker) for q in state.queues],
        empty="Nothing is waiting.",
    )
