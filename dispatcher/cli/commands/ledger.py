"""`ledger`: what each schedule's wakes cost."""

from typing import Annotated

import typer

from dispatcher.cli.apps import load_app
from dispatcher.cli.options import Json, Namespace, Url
from dispatcher.cli.output import print_json, print_line, print_table
from dispatcher.cli.running import run
from dispatcher.features import Client
from dispatcher.money.feature import Money
from dispatcher.money.ledger import LedgerRow
from dispatcher.money.prices import Prices
from dispatcher.runtime import runtime_of

_COLUMNS = ("Schedule", "Category", "Wakes", "Calls", "Mean tokens", "Cache hits", "Relative cost")


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Look and act")(ledger)


def ledger(
    schedule: Annotated[str | None, typer.Option(help="Only this schedule.")] = None,
    since: Annotated[
        str | None, typer.Option(help="A duration back from now, or a time; UTC if no zone.")
    ] = None,
    app: Annotated[
        str | None, typer.Option(metavar="MODULE:ATTR", help="Use this app's prices and settings.")
    ] = None,
    price: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL=IN,OUT", help="Reprice, per million tokens. Repeatable."),
    ] = None,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Show wakes, tokens, cache hit rate and cost, by schedule and category of wake."""
    client = load_app(app, url, namespace) if app else Client(url, namespace=namespace)
    own = runtime_of(client).feature(Money).prices
    prices = {**own, **_read_prices(price)} if price else None

    async def read() -> list[LedgerRow]:
        async with client:
            rows = await client.ledger(schedule, since=since, prices=prices)
            if schedule is not None and not rows:
                await client.schedules.get(schedule)  # a misspelt id must not look like no cost
            return rows

    rows = run(read())
    if json:
        return print_json(rows)
    has_money = own or prices or any(row.cost is not None for row in rows)
    columns = (*_COLUMNS, "Money") if has_money else _COLUMNS
    cells = [_cells(row)[: len(columns)] for row in rows]
    print_table(columns, cells, "Nothing is in the ledger. Handlers fill it by ctx.record_usage.")
    if costs := [row.cost for row in rows if row.cost is not None]:
        unit = " US dollars, by genai-prices" if any(row.currency for row in rows) else ""
        print_line(f"\nMoney in all: {sum(costs):,.4f}{unit}.")
    if rows:
        print_line("\nRelative cost counts the prompts in uncached tokens. A dash means unknown.")
    if unknown := sum(row.unknown_calls for row in rows):
        print_line(
            f"Calls that reported no usage, and are in no token or cost figure: {unknown:,}."
        )
    if has_money and (unpriced := {model for row in rows for model in row.unpriced_models}):
        print_line(f"There is no price for: {', '.join(sorted(unpriced))}.")
    return None


def _cells(row: LedgerRow) -> list[object]:
    figures = [
        (row.mean_tokens, ",.0f"),
        (row.cache_hit_rate, ".0%"),
        (row.relative_cost, ",.0f"),
        (row.cost, ",.4f"),
    ]
    name = row.schedule or f"(task {row.task})"
    shown = (None if value is None else format(value, style) for value, style in figures)
    return [name, row.category, row.wakes, row.calls, *shown]


def _read_prices(options: list[str]) -> Prices:
    prices = {}
    for option in options:
        model, _, amounts = option.rpartition("=")
        try:
            price_in, price_out = map(float, amounts.split(",") if model else ())
        except ValueError:
            raise ValueError(
                f"--price must be MODEL=IN,OUT, such as my-model=2,8, but got {option!r}."
            ) from None
        prices[model] = {"input": price_in, "output": price_out}
    return prices
