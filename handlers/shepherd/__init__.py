"""A self-paced loop that follows a repository's pull requests, and can merge the finished ones."""

from dispatcher import Context, Dispatcher, Fail, Retry
from handlers.shepherd.github import GitHub, GitHubError, RateLimited
from handlers.shepherd.rounds import Round
from handlers.shepherd.settings import ShepherdSettings

__all__ = ["ShepherdSettings", "register"]


def register(app: Dispatcher, settings: ShepherdSettings | None = None) -> None:
    """Declare the task `shepherd`, and its schedule if a repository is set."""
    config = settings or ShepherdSettings()

    # One at a time, even if someone enqueues it by hand beside its schedule.
    @app.task(max_concurrency=1)
    async def shepherd(ctx: Context) -> dict[str, str]:
        if config.repository is None:
            raise Fail("Set SHEPHERD_REPOSITORY to the owner/name of a GitHub repository.")
        token = config.token.get_secret_value() if config.token else None
        try:
            async with GitHub(config.api_url, config.repository, token) as github:
                return await Round(ctx, github, config).run()
        except RateLimited as limit:
            # A retry keeps the run in flight, so wakes queue behind it and cannot call GitHub.
            wait = 60 * 2 ** (ctx.attempt - 1) if limit.seconds is None else limit.seconds
            raise Retry(str(limit), after=wait) from limit
        except GitHubError as error:
            if error.status >= 500:
                raise
            raise Fail(
                f"{error}. Check SHEPHERD_API_URL, SHEPHERD_REPOSITORY and SHEPHERD_TOKEN."
            ) from error

    if config.repository is not None:
        app.schedule("shepherd", shepherd, cadence=config.cadence)
