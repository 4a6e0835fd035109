"""Prints data. Whatever came from a user is printed as text, never as markup or escapes."""

import contextlib
import io
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime

import typer
from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dispatcher.errors import DispatcherError
from dispatcher.logs import is_utf8, printable
from dispatcher.model.names import nearest, shown

_WIDTH_OF_A_PIPE = 200


def escape_unencodable() -> None:
    """Have stdout escape what its encoding lacks, as stderr does, rather than fail."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not is_utf8(sys.stdout):
        sys.stdout.reconfigure(errors="backslashreplace")


def console() -> Console:
    terminal = Console(markup=False, emoji=False, highlight=False)
    if not terminal.is_terminal:
        terminal.width = _WIDTH_OF_A_PIPE
    return terminal


def print_json(value: object) -> None:
    print(to_json(value, indent=2, fallback=str, ensure_ascii=not is_utf8(sys.stdout)).decode())


def print_line(text: str) -> None:
    print(printable(text, keep="\n"))


def warn_if_misspelt(kind: str, name: str, known: Collection[str]) -> None:
    """For a name that may rightly be new, and so is used all the same."""
    if name not in known and (hint := nearest(name, known)):
        print(printable(f"Warning: no {kind} {shown(name)} is known yet.{hint}"), file=sys.stderr)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        table.add_column(cell(column), overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    console().print(table if table.row_count or not empty else empty)


def cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, datetime):
        return Text(f"{value:%Y-%m-%d %H:%M:%S %Z}")
    if isinstance(value, bool):
        return Text("yes" if value else "no")
    if isinstance(value, int):
        return Text(f"{value:,}")
    return Text("-" if value is None else printable(str(value)))


def confirm(question: str, *, yes: bool) -> None:
    """Stop unless the user agrees, or passed --yes."""
    if not yes:
        typer.confirm(printable(question), abort=True, err=True)


@contextlib.contextmanager
def reporting_errors() -> Iterator[None]:
    """What the user can mend ends the process with a message, and no traceback."""
    try:
        yield
    except (DispatcherError, ValueError, OSError) as error:
        print("Error:", printable(str(error), keep="\n"), file=sys.stderr)
        sys.exit(1)
