"""`doctor`: what is wrong, and how to mend it."""

import typer
from rich.text import Text

from dispatcher.cli.options import Json, Namespace, Url
from dispatcher.cli.output import cell, print_json, print_table
from dispatcher.cli.running import with_client
from dispatcher.errors import DispatcherError
from dispatcher.health.findings import Finding, Verdict
from dispatcher.health.judgement import judge
from dispatcher.runtime import runtime_of

_COLOURS = {Verdict.OK: "green", Verdict.WARNING: "yellow", Verdict.PROBLEM: "bold red"}


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Check")(doctor)


def doctor(url: Url = None, namespace: Namespace = None, json: Json = False) -> None:
    """Check Redis, the leader, the workers and the schedules. A problem makes it exit with 1."""
    findings = with_client(url, namespace, lambda client: judge(runtime_of(client).store)).findings
    problems = [each for each in findings if each.verdict == Verdict.PROBLEM]
    if json:
        print_json({"healthy": not problems, "findings": findings})
    else:
        print_table(["Check", "Result", "Detail"], map(_row, findings))
    if problems:
        raise DispatcherError("\n".join(each.detail for each in problems))


def _row(finding: Finding) -> tuple[object, ...]:
    detail = cell(finding.detail)
    if finding.mend:
        detail.append(f"\n{finding.mend}", style="bold")
    return finding.check, Text(finding.verdict, style=_COLOURS[finding.verdict]), detail
