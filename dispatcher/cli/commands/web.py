"""`web`: the HTTP API and the dashboard."""

from typing import Annotated

import typer

from dispatcher.cli.options import Level, LogLevel, Namespace, Url
from dispatcher.cli.running import run_until_signalled
from dispatcher.features import Client
from dispatcher.logs import configure_logging
from dispatcher.runtime import runtime_of

# An HTTP caller is better served by a quick 503 than by a long wait for Redis.
_RESEND_FOR = "1s"


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Run")(web)


def web(
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs DISPATCHER_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    url: Url = None,
    namespace: Namespace = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Serve the HTTP API and the dashboard. Needs none of the app's code."""
    from dispatcher.web import serve_web

    configure_logging(log_level)
    client = Client(url, namespace=namespace, resend_for=_RESEND_FOR)
    # A malformed URL should stop the start, not fail each request.
    _ = runtime_of(client).store.link.address

    async def serve() -> None:
        async with client:
            await serve_web(client, host, port)

    run_until_signalled(serve())
