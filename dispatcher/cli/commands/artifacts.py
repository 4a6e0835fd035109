"""`publish` and `artifacts`."""

import sys
from typing import Annotated

import typer

from dispatcher.board.rules.records import ArtifactInfo, BoardInfo, Published
from dispatcher.cli import options
from dispatcher.cli.output import print_json, print_line, print_table, warn_if_misspelt
from dispatcher.cli.running import with_client
from dispatcher.features import Client
from dispatcher.model.durations import format_millis
from dispatcher.model.names import nearest, shown
from dispatcher.model.payloads import dump_value
from dispatcher.model.records import Page

_LONGEST_PAYLOAD = 100

CorrelationId = Annotated[str | None, typer.Option("--correlation-id", metavar="ID")]


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Send")(publish)
    cli.command(rich_help_panel="Look and act")(artifacts)


def publish(
    type_name: Annotated[str, typer.Argument(metavar="TYPE", help="The artifact type's name.")],
    payload: Annotated[str, typer.Argument(help="A JSON object, or - to read stdin.")] = "{}",
    tag: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    key: Annotated[str | None, typer.Option(help="Store only the first with this key.")] = None,
    correlation_id: CorrelationId = None,
    url: options.Url = None,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
) -> None:
    """Put an artifact on the blackboard, and print its id."""
    text = sys.stdin.read().removeprefix("\ufeff") if payload == "-" else payload
    fields = options.read_json_object(text, "PAYLOAD")

    async def send(client: Client) -> Published:
        warn_if_misspelt("type", type_name, await _type_names(client))
        return await client.publish(
            type_name, fields, tags=tag, key=key, correlation_id=correlation_id
        )

    published = with_client(url, namespace, send)
    if as_json:
        print_json(published)
    else:
        print_line(published.id + (" (duplicate: nothing was stored)" * published.duplicate))


def artifacts(
    type_name: Annotated[
        str | None, typer.Argument(metavar="[TYPE]", help="List this type's artifacts.")
    ] = None,
    correlation_id: CorrelationId = None,
    limit: Annotated[int, typer.Option(help="How many to list, newest first.")] = 20,
    cursor: Annotated[str | None, typer.Option(metavar="ID", help="List older than this.")] = None,
    url: options.Url = None,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
) -> None:
    """Show the blackboard's types and agents, or list artifacts by type or correlation id."""
    if type_name is None and correlation_id is None and cursor is None:
        board = with_client(url, namespace, lambda client: client.board.overview())
        return print_json(board) if as_json else _print_board(board)

    async def find(client: Client) -> Page[ArtifactInfo]:
        page = await client.board.list(
            type_name, correlation_id=correlation_id, limit=limit, cursor=cursor
        )
        if type_name is not None and not page:
            names = await _type_names(client)
            if type_name not in names:
                hint = nearest(type_name, names)
                raise ValueError(f"The board has no type {shown(type_name)}.{hint}")
        return page

    page = with_client(url, namespace, find)
    return print_json(list(page)) if as_json else _print_page(page)


async def _type_names(client: Client) -> list[str]:
    return [each.name for each in (await client.board.overview()).types]


def _print_board(board: BoardInfo) -> None:
    print_table(
        ["Type", "Stored", "Newest", "Kept for", "At most", "Unread by"],
        [
            [
                each.name,
                each.count,
                each.last_published_at,
                format_millis(round(each.retention_seconds * 1000)),
                each.retention_count,
                ", ".join(f"{c.agent}: {c.unread:,}" for c in each.consumers if c.unread) or None,
            ]
            for each in board.types
        ],
        empty="The board is empty.",
    )
    if board.agents:
        print_line("")
        print_table(
            ["Agent", "Started by", "Consumes", "Publishes", "Unread", "In batches and joins"],
            [
                [
                    agent.name,
                    agent.trigger,
                    " or ".join(" + ".join(each.types) for each in agent.consumes) or None,
                    ", ".join(agent.publishes) or None,
                    agent.unread,
                    agent.waiting,
                ]
                for agent in board.agents
            ],
        )


def _print_page(page: Page[ArtifactInfo]) -> None:
    print_table(
        ["Id", "Type", "Published", "Producer", "Tags", "Payload"],
        [
            [a.id, a.type, a.created_at, a.producer, ", ".join(a.tags) or None, _brief(a.payload)]
            for a in page
        ],
        empty="No artifacts.",
    )
    if page.cursor:
        print_line(f"For older ones, add --cursor {page.cursor}")


def _brief(payload: object) -> str:
    text = dump_value(payload).decode()
    return text if len(text) <= _LONGEST_PAYLOAD else f"{text[:_LONGEST_PAYLOAD]}…"
