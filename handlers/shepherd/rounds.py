"""One round of every open pull request.

A cursor records what was last seen and done, so that each change is reported once. It never
decides whether to look: a build passes, or a review arrives, without any new commit.
"""

from datetime import UTC, datetime, timedelta

from dispatcher import Context, Cursor
from handlers.shepherd.github import GitHub, GitHubError, PullRequest, RateLimited
from handlers.shepherd.settings import ShepherdSettings
from handlers.shepherd.standing import Standing, judge

# How long a standing is worth polling for. Checks appear some seconds after a push, or never; a
# build whose runner has gone can stay pending for good.
_PATIENCE = {Standing.NO_CHECKS: timedelta(minutes=5), Standing.BUILDING: timedelta(hours=6)}
_CLOSED_CURSOR_TTL = timedelta(days=30)
_NOT_MERGEABLE = (403, 405, 409, 422)


class Round:
    def __init__(self, ctx: Context, github: GitHub, settings: ShepherdSettings) -> None:
        self._ctx = ctx
        self._github = github
        self._settings = settings
        self._now = ctx.fire_time or datetime.now(UTC)
        self._followed_key = f"{settings.repository}:followed"

    async def run(self) -> dict[str, str]:
        """Returns how each pull request stands."""
        pulls = {pull.number: pull for pull in await self._github.open_pull_requests()}
        followed: list[int] = await self._ctx.store.aget(self._followed_key, [])
        # Saved before any merge, so that a run that dies after one still leads back to its cursor.
        await self._ctx.store.aset(self._followed_key, sorted({*followed, *pulls}))

        standings, building, errors = {}, [], []
        for number in sorted({*followed, *pulls}):
            try:
                cursor = await self._tend(number, pulls.get(number))
            except RateLimited:
                raise
            except GitHubError as error:
                errors.append(error)
                continue
            standing = standings[number] = Standing(cursor.last_action_taken or "")
            since = cursor.last_action_at or self._now
            if standing in _PATIENCE and self._now - since < _PATIENCE[standing]:
                building.append(f"#{number}")
        if errors:
            raise errors[0]  # Only now, so that one pull request holds up no other.
        if building:
            self._ctx.waiting_for("ci", f"builds running for {', '.join(building)}")
        if Standing.REFUSED in standings.values() and self._ctx.watched is not None:
            # Its cause, such as a conflict with the base, can go without the watch seeing that.
            self._ctx.schedule_followup("1h", "try a refused merge again")

        ended = (Standing.MERGED, Standing.CLOSED)
        still_open = [number for number, standing in standings.items() if standing not in ended]
        await self._ctx.store.aset(self._followed_key, still_open)
        return {f"#{number}": standing.value for number, standing in standings.items()}

    async def _tend(self, number: int, listed: PullRequest | None) -> Cursor:
        key = f"{self._settings.repository}#{number}"
        cursor = await self._ctx.store.aget(key, Cursor(resource_id=key), model=Cursor)
        # The list can lag behind a merge, so the pull request itself says how one turned out.
        if listed is None or cursor.last_action_taken in (Standing.MERGING, Standing.MERGED):
            try:
                listed = await self._github.pull_request(number)
            except GitHubError as error:
                if error.status not in (404, 410):
                    raise
                return await self._save(cursor, cursor.last_known_sha or "", Standing.CLOSED)
        standing = await judge(self._github, listed)
        if standing is Standing.READY and self._settings.merge:
            return await self._merge(listed, cursor)
        return await self._save(cursor, listed.sha, standing)

    async def _merge(self, pull: PullRequest, cursor: Cursor) -> Cursor:
        # The store refuses this write once the lease is lost, so a stale attempt stops here.
        intent = cursor.model_copy(update={"last_action_taken": Standing.MERGING.value})
        await self._ctx.store.aset(cursor.resource_id, intent)
        try:
            await self._github.merge(pull.number, pull.sha, self._settings.merge_method)
        except GitHubError as error:
            if isinstance(error, RateLimited) or error.status not in _NOT_MERGEABLE:
                raise
            if error.status == 409:
                self._ctx.waiting_for(
                    "confirmation", f"#{pull.number} changed while it was checked"
                )
            return await self._save(cursor, pull.sha, Standing.REFUSED, f": {error}")
        self._ctx.waiting_for("confirmation", f"merged #{pull.number}, which may affect the rest")
        return await self._save(cursor, pull.sha, Standing.MERGED)

    async def _save(self, cursor: Cursor, sha: str, standing: Standing, detail: str = "") -> Cursor:
        update: dict[str, object] = {"last_checked_at": self._now}
        if (cursor.last_known_sha, cursor.last_action_taken) != (sha, standing):
            self._ctx.log.info(f"{cursor.resource_id} at {sha[:7]}: {standing}{detail}")
            self._ctx.worked()
            update |= {
                "last_known_sha": sha,
                "last_action_taken": standing.value,
                "last_action_at": self._now,
            }
        cursor = cursor.model_copy(update=update)
        ttl = _CLOSED_CURSOR_TTL if standing in (Standing.MERGED, Standing.CLOSED) else None
        await self._ctx.store.aset(cursor.resource_id, cursor, ttl=ttl)
        return cursor
