"""The few calls of GitHub's REST API that the shepherd makes, one at a time as GitHub asks."""

from collections import OrderedDict
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, Self
from urllib.parse import quote

import httpx
from pydantic import AliasPath, BaseModel, Field

_PAGE_SIZE = 100
_REMEMBERED_PAGES = 1000

# Loading the certificates blocks the event loop, so it is done once and not for every run.
_tls_context = cache(httpx.create_ssl_context)


class GitHubError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class RateLimited(GitHubError):
    """`seconds` is None if GitHub did not say how long; it then asks for a minute or more."""

    def __init__(self, status: int, message: str, seconds: float | None) -> None:
        super().__init__(status, message)
        self.seconds = seconds


class PullRequest(BaseModel):
    number: int
    state: str
    sha: str = Field(validation_alias=AliasPath("head", "sha"))
    draft: bool = False
    merged_at: datetime | None = None


class Review(BaseModel):
    # A deleted account's reviews have no user.
    reviewer: str | None = Field(default=None, validation_alias=AliasPath("user", "login"))
    author_association: str
    state: str
    commit_id: str | None


class GitHub:
    """A client for one repository. Use it with `async with`."""

    # Shared by the process's runs, because a 304 for a remembered ETag uses up no rate limit.
    _pages: OrderedDict[str, httpx.Response] = OrderedDict()  # noqa: RUF012

    def __init__(self, api_url: str, repository: str, token: str | None) -> None:
        headers = {
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
            "User-Agent": "dispatcher-shepherd",
        }
        if token:
            headers["Authorization"] = f"Bearer {token}"
        self._root = f"{api_url.rstrip('/')}/repos/{repository}"
        self._permissions: dict[str, bool | None] = {}
        # A renamed repository redirects. httpx drops the token if a redirect leaves the origin.
        self._http = httpx.AsyncClient(
            headers=headers, timeout=30, follow_redirects=True, verify=_tls_context()
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def open_pull_requests(self) -> list[PullRequest]:
        items = await self._list("pulls", state="open", sort="created", direction="asc")
        # By number, since a list that changes while it is paged can repeat an item.
        return list({item["number"]: PullRequest.model_validate(item) for item in items}.values())

    async def pull_request(self, number: int) -> PullRequest:
        response = await self._get(httpx.URL(f"{self._root}/pulls/{number}"))
        return PullRequest.model_validate(response.json())

    async def reviews(self, number: int) -> list[Review]:
        """Oldest first."""
        return [Review.model_validate(item) for item in await self._list(f"pulls/{number}/reviews")]

    async def may_write(self, user: str) -> bool | None:
        """None if GitHub will not tell this token."""
        if user not in self._permissions:
            url = httpx.URL(f"{self._root}/collaborators/{quote(user, safe='')}/permission")
            try:
                # The role "maintain" is given as "write", and "triage" as "read".
                permission = (await self._get(url)).json()["permission"]
                self._permissions[user] = permission in ("admin", "write")
            except RateLimited:
                raise
            except GitHubError as error:
                if error.status not in (401, 403, 404):
                    raise
                self._permissions[user] = False if error.status == 404 else None
        return self._permissions[user]

    async def check_results(self, sha: str) -> list[str]:
        """The conclusion, or "pending", of each check's newest run and of every commit status."""
        every_run = await self._list(f"commits/{sha}/check-runs", under="check_runs")
        every_run.sort(key=lambda run: run["id"])
        runs = {((run["app"] or {}).get("id"), run["name"]): run for run in every_run}.values()
        # Not the combined state: that reads "pending" for ever where there are no statuses.
        statuses = await self._list(f"commits/{sha}/status", under="statuses")
        return [
            *(run["conclusion"] if run["status"] == "completed" else "pending" for run in runs),
            *(status["state"] for status in statuses),
        ]

    async def merge(self, number: int, sha: str, method: str) -> None:
        """GitHub answers 409 if the head is no longer `sha`, and 405 if it will not merge."""
        body = {"sha": sha, "merge_method": method}
        _check(await self._http.put(f"{self._root}/pulls/{number}/merge", json=body))

    async def _list(self, path: str, *, under: str | None = None, **query: str) -> list[Any]:
        url = httpx.URL(f"{self._root}/{path}", params={**query, "per_page": _PAGE_SIZE})
        items: list[Any] = []
        while True:
            page = await self._get(url)
            items += page.json()[under] if under else page.json()
            if "next" not in page.links:
                return items
            following = url.join(page.links["next"]["url"])
            if (following.scheme, following.netloc) != (url.scheme, url.netloc):
                raise GitHubError(
                    page.status_code,
                    f"The next page of {url.path} is on {following.netloc.decode()}, where the"
                    " token will not be sent. Set the API address that the server itself uses.",
                )
            url = following

    async def _get(self, url: httpx.URL) -> httpx.Response:
        known = self._pages.pop(str(url), None)
        headers = {"If-None-Match": known.headers["etag"]} if known else {}
        response = await self._http.get(url, headers=headers)
        if known and response.status_code == httpx.codes.NOT_MODIFIED:
            response = known
        _check(response)
        # A full last page keeps its ETag when a new page appears behind it, so it is read afresh.
        if "etag" in response.headers and not _is_full_page(response):
            self._pages[str(url)] = response
            if len(self._pages) > _REMEMBERED_PAGES:
                self._pages.popitem(last=False)
        return response


def _is_full_page(response: httpx.Response) -> bool:
    body = response.json()
    return isinstance(body, list) and len(body) >= _PAGE_SIZE


def _check(response: httpx.Response) -> None:
    if response.is_success:
        return
    try:
        said = str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        said = response.reason_phrase
    status, request, headers = response.status_code, response.request, response.headers
    message = f"GitHub answered {status} to {request.method} {request.url.path}: {said}"
    if status in (403, 429):
        if headers.get("retry-after", "").isdecimal():
            raise RateLimited(status, message, int(headers["retry-after"]))
        if headers.get("x-ratelimit-remaining") == "0":
            raise RateLimited(status, message, _seconds_to_reset(headers))
        if status == 429 or "rate limit" in said.lower():
            raise RateLimited(status, message, None)
    raise GitHubError(status, message)


def _seconds_to_reset(headers: httpx.Headers) -> float | None:
    if not headers.get("x-ratelimit-reset", "").isdecimal():
        return None
    # Measured on GitHub's clock, since ours may be off.
    now = parsedate_to_datetime(headers["date"]) if "date" in headers else datetime.now(UTC)
    return max(int(headers["x-ratelimit-reset"]) - now.timestamp(), 0) + 1
