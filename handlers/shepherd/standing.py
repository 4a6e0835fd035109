"""How a pull request stands, from its checks and reviews. Anything in doubt is not ready."""

from collections.abc import Sequence
from enum import StrEnum

from handlers.shepherd.github import Review

_PASSED = {"success", "neutral", "skipped"}
# On a public repository anyone at all can submit an approving review.
_TRUSTED = {"OWNER", "MEMBER", "COLLABORATOR"}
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


def judge_checks(results: Sequence[str]) -> Standing | None:
    """None if the commit is green."""
    if not results:
        return Standing.NO_CHECKS
    if set(results) - _PASSED - {"pending"}:
        return Standing.FAILING
    return Standing.BUILDING if "pending" in results else None


def judge_reviews(reviews: Sequence[Review], sha: str) -> Standing:
    """Each reviewer's last verdict counts, and an approval only for the commit it was given to."""
    verdicts = {
        review.reviewer: review
        for review in reviews
        if review.state in _VERDICTS and review.author_association in _TRUSTED
    }.values()
    if any(review.state == "CHANGES_REQUESTED" for review in verdicts):
        return Standing.CHANGES_REQUESTED
    if any(review.state == "APPROVED" and review.commit_id == sha for review in verdicts):
        return Standing.READY
    return Standing.NEEDS_APPROVAL
