"""`enqueue`: starts a run by the name of its task."""

from typing import Annotated, Any

import typer

from dispatcher.cli.options import Json, Namespace, Url, read_json_object
from dispatcher.cli.output import print_json, print_line, warn_if_misspelt
from dispatcher.cli.running import with_client
from dispatcher.features import Client
from dispatcher.model.durations import to_millis
from dispatcher.model.names import shown
from dispatcher.runtime import runtime_of
from dispatcher.store.tasks import declared_queues


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Send")(enqueue)


def enqueue(
    task: Annotated[str, typer.Argument(help="The task's name.")],
    args: Annotated[str, typer.Argument(help="Its arguments, as a JSON object.")] = "{}",
    delay: Annotated[str | None, typer.Option(help="Start after this long, such as 10s.")] = None,
    at: Annotated[str | None, typer.Option(help="Start at this time; UTC if no zone.")] = None,
    key: Annotated[str | None, typer.Option(help="Start no second run with this key.")] = None,
    key_ttl: Annotated[str | None, typer.Option(help="How long the key is remembered.")] = None,
    debounce: Annotated[
        str | None, typer.Option(help="Run the key's last arguments after this much quiet.")
    ] = None,
    debounce_max: Annotated[
        str | None, typer.Option(help="The longest that a debounce may put the run off.")
    ] = None,
    expires: Annotated[
        str | None, typer.Option(help="Cancel it if it has not started this long after it is due.")
    ] = None,
    queue: Annotated[str | None, typer.Option(help="In place of the task's own.")] = None,
    priority: Annotated[int | None, typer.Option(help="Higher goes first.")] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="For ctx.headers. Repeatable.")
    ] = None,
    wait: Annotated[str | None, typer.Option(help="Wait this long for the result.")] = None,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Start a run, and print its id or, with --wait, its result."""
    arguments = read_json_object(args, "ARGS")
    headers = dict(map(_read_header, header or ()))
    seconds = None if wait is None else to_millis(wait, name="--wait") / 1000

    async def send(client: Client) -> dict[str, Any]:
        warn_if_misspelt("task", task, await declared_queues(runtime_of(client).store))
        run = await client.enqueue(
            task,
            arguments,
            delay=delay,
            at=at,
            key=key,
            key_ttl=key_ttl,
            debounce=debounce,
            debounce_max=debounce_max,
            expires=expires,
            queue=queue,
            priority=priority,
            headers=headers or None,
        )
        answer = {"id": run.id, "duplicate": run.duplicate}
        return answer if seconds is None else answer | {"result": await run.result(seconds)}

    answer = with_client(url, namespace, send)
    if json:
        print_json(answer)
    elif "result" in answer:
        print_json(answer["result"])
    else:
        print_line(
            answer["id"] + (" (an earlier run with this key)" if answer["duplicate"] else "")
        )


def _read_header(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--header: must be like request_id=42, but got {shown(text)}.")
    return name, value
