"""`doctor`: what is wrong, and how to mend it."""

from datetime import UTC, datetime

import typer
from rich.text import Text

from dispatcher.board.store import overview as board
from dispatcher.cli.clock_findings import examine_clock
from dispatcher.cli.findings import (
    Finding,
    Verdict,
    examine_board,
    examine_commands,
    examine_fleet,
    examine_server,
)
from dispatcher.cli.options import Json, Namespace, Url
from dispatcher.cli.output import cell, print_json, print_table
from dispatcher.cli.running import with_client
from dispatcher.errors import DispatcherError
from dispatcher.features import Client
from dispatcher.runtime import runtime_of
from dispatcher.store import schedules, server
from dispatcher.store.core import Store

_COLOURS = {Verdict.OK: "green", Verdict.WARNING: "yellow", Verdict.PROBLEM: "bold red"}


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Check")(doctor)


def doctor(url: Url = None, namespace: Namespace = None, json: Json = False) -> None:
    """Check Redis, the leader, the workers and the schedules. A problem makes it exit with 1."""
    findings = with_client(url, namespace, _examine)
    problems = [each for each in findings if each.verdict == Verdict.PROBLEM]
    if json:
        print_json({"healthy": not problems, "findings": findings})
    else:
        print_table(["Check", "Result", "Detail"], map(_row, findings))
    if problems:
        raise DispatcherError("\n".join(each.detail for each in problems))


async def _examine(client: Client) -> list[Finding]:
    findings, store = [], runtime_of(client).store
    try:
        findings += examine_server(await server.describe(store))
        findings.append(await _try_writing(store))
        status, declared = await client.status(), await schedules.read(store, declared=True)
        findings += examine_fleet(status, declared)
        findings += examine_clock(status, declared, datetime.now(UTC))
        findings += examine_board(await board.read(store))
    except DispatcherError as error:
        # The server's own facts are in doubt only if it would not give them.
        # If reads fail too, the trial write has nothing to add.
        known = [each for each in findings if each.check not in ("server", "writes")]
        return [*known, Finding("redis", Verdict.PROBLEM, str(error))]
    return findings


async def _try_writing(store: Store) -> Finding:
    try:
        return examine_commands(await server.find_refused_commands(store), store.link.replicas)
    except DispatcherError as error:  # its text has the mend, and reads may still work
        return Finding("writes", Verdict.PROBLEM, str(error))


def _row(finding: Finding) -> tuple[object, ...]:
    detail = cell(finding.detail)
    if finding.mend:
        detail.append(f"\n{finding.mend}", style="bold")
    return finding.check, Text(finding.verdict, style=_COLOURS[finding.verdict]), detail
