"""Turns ended attempts into the request of exchange.lua, and its answer into new attempts."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from dispatcher.context.attempt import Attempt, Claim
from dispatcher.errors import Fail
from dispatcher.model.tasks import TaskDefinition, define_task
from dispatcher.store.board.drafts import pack
from dispatcher.store.core import Blobs


def describe_endings(attempts: Sequence[Attempt]) -> tuple[dict[str, Any], Blobs]:
    done: list[Attempt] = []
    others: list[Attempt] = []
    for attempt in attempts:
        (others if attempt.effects or attempt.outcome != "succeeded" else done).append(attempt)

    results = [attempt.report for attempt in done]
    all_alike = len(results) > 1 and results.count(results[0]) == len(results)
    blobs = Blobs(results[:1] if all_alike else results)
    request: dict[str, Any] = {"all_alike": True} if all_alike else {}
    if done:
        request["done"] = [attempt.id for attempt in done]
        request["tokens"] = [attempt.claim.token for attempt in done]
    if drafts := [draft for attempt in done for draft in attempt.drafts]:
        request["drafts"] = pack(drafts, blobs)
        request["draft_counts"] = [len(attempt.drafts) for attempt in done]
    if others:
        request["ended"] = [_describe(attempt, blobs) for attempt in others]
    return request, blobs


def read_claims(
    claim: Claim, ids: Sequence[str], attached: list[bytes], tasks: Mapping[str, TaskDefinition]
) -> list[Attempt]:
    attempts, last = [], None
    for id, stored, arguments in zip(ids, attached, attached[len(ids) :], strict=False):
        if last is None or stored != last:  # Runs that were made together have equal headers.
            last = stored
            try:
                header = orjson.loads(stored)
                task = tasks[header["task"]]
            except (ValueError, TypeError, KeyError):
                header, task = {}, _CORRUPT
        attempts.append(Attempt(claim, id, task, header, arguments or b""))
    return attempts


def _describe(attempt: Attempt, blobs: Blobs) -> dict[str, Any]:
    ending = {
        "id": attempt.id,
        "token": attempt.claim.token,
        "outcome": attempt.outcome,
        "report": blobs.add(attempt.report),
        "delay": attempt.retry_delay,
    }
    if attempt.drafts and attempt.outcome == "succeeded":
        ending["drafts"] = pack(attempt.drafts, blobs)
    for effect in list((attempt.effects or {}).values()):
        effect.contribute(ending, blobs)
    return ending


async def _report_corrupt(ctx: object, **arguments: object) -> None:
    raise Fail("The run's stored record is corrupt, so it was set aside.")


_CORRUPT = define_task("?", _report_corrupt, {})
