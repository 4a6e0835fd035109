"""The `dispatcher` command. Each module in `commands/` adds its own through `register(cli)`."""

import importlib
import pkgutil
from typing import Annotated

import typer

from dispatcher.cli import commands
from dispatcher.cli.output import escape_unencodable, reporting_errors
from dispatcher.release import VERSION


def build() -> typer.Typer:
    cli = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
    cli.callback()(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(cli)
    return cli


def main() -> None:
    escape_unencodable()
    with reporting_errors():
        build()(prog_name="dispatcher")


def _print_version(asked: bool) -> None:
    if asked:
        print(VERSION)
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Run and inspect Dispatcher: tasks, schedules and agents on Redis."""
