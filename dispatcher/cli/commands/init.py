"""`init`: writes a starter app."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.output import print_line

_STARTER = files("dispatcher.cli") / "starter"
_FILES = {"app.py": "app.py.txt", "tasks.yaml": "tasks.yaml"}


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Run")(init)


def init(folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path()) -> None:
    """Write a starter app.py and tasks.yaml."""
    if existing := [name for name in _FILES if (folder / name).exists()]:
        raise ValueError(
            f"Nothing was written: {folder.resolve()} already has {' and '.join(existing)}. "
            "Name another folder, as in `dispatcher init starter`."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name, template in _FILES.items():
        (folder / name).write_bytes((_STARTER / template).read_bytes())
    print_line(
        f"Wrote {' and '.join(str(folder / name) for name in _FILES)}. In that folder, run\n"
        "  dispatcher dev\n"
        "and then, in another terminal,\n"
        """  dispatcher enqueue greet '{"name": "Ada"}' --wait 5s"""
    )
