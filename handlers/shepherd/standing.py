"""How a pull request stands, from its checks and reviews. Anything in doubt is not ready."""

from enum import StrEnum

from handlers.shepherd.github import GitHub, PullRequest, Review

_PASSED = {"success", "neutral", "skipped"}
_INSIDERS = {"OWNER", "MEMBER", "COLLABORATOR"}
_VERDICTS = {"APPROVED", "CHANGES_REQUESTED", "DISMISSED"}


class Standing(StrEnum):
    """Also the `last_action_taken` of a pull request's cursor."""

    DRAFT = "draft"
    NO_CHECKS = "has no checks"
    BUILDING = "building"
    FAILING = "failing"
    CHANGES_REQUESTED = "changes requested"
    NEEDS_APPROVAL = "needs approval"
    READY = "ready to merge"
    MERGING = "merging"
    REFUSED = "merge refused"
    MERGED = "merged"
    CLOSED = "closed"


async def judge(github: GitHub, pull: PullRequest) -> Standing:
    if pull.state != "open":
        return Standing.MERGED if pull.merged_at else Standing.CLOSED
    if pull.draft:
        return Standing.DRAFT
    results = await github.check_results(pull.sha)
    if not results:
        return Standing.NO_CHECKS
    if set(results) - _PASSED - {"pending"}:
        return Standing.FAILING
    return Standing.BUILDING if "pending" in results else await _judge_reviews(github, pull)


async def _judge_reviews(github: GitHub, pull: PullRequest) -> Standing:
    """Each reviewer's last verdict counts, and an approval only for the commit it was given to."""
    reviews = await github.reviews(pull.number)
    latest = {each.reviewer: each for each in reviews if each.state in _VERDICTS}
    verdicts = [review for review in latest.values() if await _counts(github, review)]
    if any(review.state == "CHANGES_REQUESTED" for review in verdicts):
        return Standing.CHANGES_REQUESTED
    if any(review.state == "APPROVED" and review.commit_id == pull.sha for review in verdicts):
        return Standing.READY
    return Standing.NEEDS_APPROVAL


async def _counts(github: GitHub, review: Review) -> bool:
    """On a public repository anyone can review, and a private member looks like anyone."""
    may_write = await github.may_write(review.reviewer) if review.reviewer else False
    if may_write is None:
        return review.state == "CHANGES_REQUESTED" or review.author_association in _INSIDERS
    return may_write
