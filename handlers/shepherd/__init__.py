"""A self-paced loop that follows a repository's pull requests, and can merge the finished ones."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dispatcher import Context, Dispatcher, Fail, Retry
from handlers.shepherd.github import GitHub, GitHubError, PullRequest, RateLimited
from handlers.shepherd.rounds import Round
from handlers.shepherd.settings import ShepherdSettings
from handlers.shepherd.standing import judge

__all__ = ["ShepherdSettings", "register"]


def register(app: Dispatcher, settings: ShepherdSettings | None = None) -> None:
    """Declare the task `shepherd` and its watch, and its schedule if a repository is set."""
    config = settings or ShepherdSettings()

    @app.task
    async def pull_requests(ctx: Context) -> dict[str, str]:
        async with _github(ctx, config) as github:
            pulls = await github.open_pull_requests()
            seen = {f"#{pull.number}": await _glance(github, pull) for pull in pulls}
        # That one has been merged or closed is not worth a wake. The next round reports it.
        before: dict[str, str] = ctx.watched or {}
        return before if seen.items() <= before.items() else seen

    # One at a time, even if someone enqueues it by hand beside its schedule.
    @app.task(max_concurrency=1)
    async def shepherd(ctx: Context) -> dict[str, str]:
        async with _github(ctx, config) as github:
            return await Round(ctx, github, config).run()

    if config.repository is not None:
        watch = pull_requests if config.watches else None
        app.schedule("shepherd", shepherd, cadence=config.cadence, watch=watch)


async def _glance(github: GitHub, pull: PullRequest) -> str:
    try:
        return f"{pull.sha[:7]} {await judge(github, pull)}"
    except RateLimited:
        raise
    except GitHubError as error:
        return f"{pull.sha[:7]} unreadable ({error.status})"  # The round reports it.


@asynccontextmanager
async def _github(ctx: Context, config: ShepherdSettings) -> AsyncIterator[GitHub]:
    if config.repository is None:
        raise Fail("Set SHEPHERD_REPOSITORY to the owner/name of a GitHub repository.")
    token = config.token.get_secret_value() if config.token else None
    try:
        async with GitHub(config.api_url, config.repository, token) as github:
            yield github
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
