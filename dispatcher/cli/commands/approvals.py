"""`approvals`: the tool calls that wait for someone's word."""

from typing import Annotated

import typer
from pydantic_core import to_json

from dispatcher.cli.options import Json, Namespace, Url
from dispatcher.cli.output import print_json, print_line
from dispatcher.cli.running import with_client
from dispatcher.features import Client
from dispatcher.llm.approvals import ApprovalInfo

Token = Annotated[str, typer.Argument(help="As `approvals list` shows it.")]


def register(cli: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Answer the tool calls that wait for approval.")
    group.command("list")(list_approvals)
    group.command()(approve)
    group.command()(deny)
    cli.add_typer(group, name="approvals", rich_help_panel="Look and act")


def list_approvals(
    run: Annotated[str | None, typer.Option(help="Only this run's.")] = None,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """List the calls that have no answer yet, oldest first."""

    async def read(client: Client) -> list[ApprovalInfo]:
        found = [*(page := await client.approvals.list(run))]
        while page.cursor:
            found += (page := await client.approvals.list(cursor=page.cursor))
        return sorted(found, key=lambda each: each.requested_at)

    found = with_client(url, namespace, read)
    if json:
        print_json(found)
        return
    # Not a table: whoever approves must see the arguments whole.
    for each in found:
        when = f"{each.requested_at:%Y-%m-%d %H:%M %Z}"
        print_line(f"{each.token}  {when}  {each.task}, run {each.run_id}")
        print_line(f"  {_call(each)}")
    if not found:
        print_line("Nothing waits for approval.")


def approve(token: Token, url: Url = None, namespace: Namespace = None, json: Json = False) -> None:
    """Let a call go ahead."""
    _report(
        "Approved", with_client(url, namespace, lambda x: x.approvals.answer(token, True)), json
    )


def deny(
    token: Token,
    message: Annotated[str | None, typer.Option(help="What the model is told.")] = None,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Refuse a call. The model is told, and its run goes on."""
    asked = with_client(url, namespace, lambda x: x.approvals.answer(token, False, message))
    _report("Denied", asked, json)


def _report(verdict: str, asked: ApprovalInfo, json: bool) -> None:
    if json:
        print_json(asked)
    else:
        print_line(f"{verdict} {_call(asked)}. Run {asked.run_id} goes on.")


def _call(asked: ApprovalInfo) -> str:
    return f"{asked.tool} {to_json(asked.args).decode()}"
