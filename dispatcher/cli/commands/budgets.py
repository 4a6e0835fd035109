"""`budgets`: what each budget has left."""

from datetime import UTC

import typer

from dispatcher.cli.options import Json, Namespace, Url
from dispatcher.cli.output import print_json, print_line, print_table
from dispatcher.cli.running import with_client
from dispatcher.money.budgets import BudgetInfo

_COLUMNS = ("Of", "Budget", "Used", "Share", "Spent until", "Waiting")


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Look and act")(budgets)


def budgets(url: Url = None, namespace: Namespace = None, json: Json = False) -> None:
    """Show each budget, what has been spent in its window, and the runs that it holds back."""
    found = with_client(url, namespace, lambda client: client.budgets())
    if json:
        return print_json(found)
    empty = "There is no budget. Give a task, an agent or a schedule budget=Budget(...)."
    print_table(_COLUMNS, [_cells(each) for each in found], empty)
    for each in found:
        if calls := each.uncounted_calls:
            print_line(f"Calls of {each.owner} with no usage or no price, not counted: {calls:,}.")
    return None


def _cells(each: BudgetInfo) -> tuple[str, ...]:
    return (
        each.owner,
        each.budget.describe(),
        each.budget.describe_amount(each.used),
        f"{each.share_used:.0%}",
        f"{each.spent_until.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if each.spent_until else "-",
        f"{each.waiting:,}",
    )
