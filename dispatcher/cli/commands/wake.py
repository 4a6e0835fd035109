"""`wake`: ends a schedule's sleep, now or later."""

from typing import Annotated, Any

import typer

from dispatcher.cli.options import Json, Namespace, Url
from dispatcher.cli.output import print_json, print_line
from dispatcher.cli.running import with_client
from dispatcher.features import Client


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Send")(wake)


def wake(
    id: Annotated[str, typer.Argument(help="The schedule's id.")],
    reason: Annotated[str, typer.Option(help="For the audit and ctx.wakes.")] = "woken by hand",
    delay: Annotated[
        str | None, typer.Option(help="Book a reminder for this much later, such as 20m.")
    ] = None,
    url: Url = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Have a schedule run now, or once more after the run that is in flight; or remind it."""

    async def send(client: Client) -> dict[str, Any]:
        await client.wake(id, reason=reason, delay=delay)
        return {"schedule": id, "reason": reason, "paused": (await client.schedules.get(id)).paused}

    answer = with_client(url, namespace, send)
    if json:
        print_json(answer)
    else:
        paused = " It is paused, and will run when it is resumed." if answer["paused"] else ""
        done = f"Booked a reminder for {id}, in {delay}" if delay else f"Woke {id}"
        print_line(f"{done}.{paused}")
