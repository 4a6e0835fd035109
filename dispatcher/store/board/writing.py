"""Putting artifacts on the board, and reporting those that a reader passed over."""

import logging
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from dispatcher.logs import log_event
from dispatcher.model.board.records import Published
from dispatcher.model.board.subscriptions import Problem
from dispatcher.model.payloads import storable_text
from dispatcher.store.core import Blobs, Store, to_blob, without_none
from dispatcher.store.runs import in_batches

_IDS_IN_AN_EVENT = 100


class Draft(NamedTuple):
    """An artifact that has no id yet."""

    type_name: str
    payload: bytes
    producer: str
    tags: frozenset[str]
    correlation_id: str
    depth: int = 0
    run_id: str | None = None
    carried: Any = None
    key: str | None = None
    key_ttl: int = 0


def pack(drafts: Iterable[Draft], blobs: Blobs) -> list[int]:
    """The blob numbers that `board.publish` takes in Lua, where JSON would cost far more."""
    numbers = []
    for draft in drafts:
        about: dict[str, Any] = {
            "producer": draft.producer,
            "depth": draft.depth,
            "run_id": draft.run_id,
        }
        if draft.tags:
            about["tags"] = sorted(draft.tags)
        if draft.carried:
            about["carried"] = draft.carried
        keyed = b"" if draft.key is None else f"{draft.key_ttl} {draft.key}".encode()
        numbers.append(blobs.add(draft.type_name.encode()))
        blobs += draft.correlation_id.encode(), to_blob(about), draft.payload, keyed
    return numbers


async def publish(store: Store, drafts: Sequence[Draft]) -> list[Published]:
    """Only a draft that is published alone may have a key."""
    published = []
    for batch in in_batches(drafts, attrgetter("payload")):
        blobs = Blobs()
        request = {"drafts": pack(batch, blobs)}
        reply = await store.call(
            "board_publish", request, blobs, once=True, id=batch[0].correlation_id
        )
        published += [Published(id, reply.answer["duplicate"]) for id in reply.answer["ids"]]
    return published


def to_reports(reader: str | None, problems: Iterable[Problem]) -> list[dict[str, Any]]:
    """One audit event for each kind of problem and type, so that a flood cannot flush the audit."""
    kinds: dict[tuple[str, str], list[Problem]] = {}
    for problem in problems:
        kinds.setdefault((problem.fault, problem.entry.type_name), []).append(problem)
    return [
        without_none(
            {
                "event": fault,
                "level": "warning" if fault == "join_expired" else "error",
                "agent": reader,
                "type": type_name,
                "count": len(alike),
                "artifact_ids": [str(each.entry.position) for each in alike[:_IDS_IN_AN_EVENT]],
                "reason": storable_text(alike[0].reason, 1000),
            }
        )
        for (fault, type_name), alike in kinds.items()
    ]


def log_problems(reader: str | None, problems: Sequence[Problem]) -> None:
    """Gives each artifact its own line where the audit event cannot speak for it."""
    if len(problems) > 1:
        for fault, entry, reason in problems:
            where = {"agent": reader, "type": entry.type_name, "artifact_id": str(entry.position)}
            log_event(logging.WARNING, "artifact_passed_over", **where, fault=fault, reason=reason)


async def report(store: Store, reader: str | None, problems: Sequence[Problem]) -> None:
    await store.call("board_report", {"reports": to_reports(reader, problems)}, once=True)
    log_problems(reader, problems)
