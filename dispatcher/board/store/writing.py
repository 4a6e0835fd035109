"""Putting artifacts on the board, and reporting those that a reader passed over."""

import logging
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from dispatcher.board.rules.records import Published
from dispatcher.board.rules.subscriptions import Problem
from dispatcher.board.store.drafts import Draft, pack
from dispatcher.logs import log_event
from dispatcher.model.payloads import storable_text
from dispatcher.store.core import Blobs, Store, without_none
from dispatcher.store.runs import in_batches

_IDS_IN_AN_EVENT = 100


async def publish(store: Store, drafts: Sequence[Draft]) -> list[Published]:
    """Only a draft that is published alone may have a key."""
    published = []
    for batch in in_batches(drafts, itemgetter(-1)):
        blobs = Blobs()
        request = {"drafts": pack(batch, blobs)}
        _, correlation_id, _, _ = batch[0]
        reply = await store.call("board/publish", request, blobs, once=True, id=correlation_id)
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
                "artifact_ids": [each.entry.id for each in alike[:_IDS_IN_AN_EVENT]],
                "reason": storable_text(alike[0].reason, 1000),
            }
        )
        for (fault, type_name), alike in kinds.items()
    ]


def log_problems(reader: str | None, problems: Sequence[Problem]) -> None:
    """Gives each artifact its own line where the audit event cannot speak for it."""
    if len(problems) > 1:
        for fault, entry, reason in problems:
            where = {"agent": reader, "type": entry.type_name, "artifact_id": entry.id}
            log_event(logging.WARNING, "artifact_passed_over", **where, fault=fault, reason=reason)


async def report(store: Store, reader: str | None, problems: Sequence[Problem]) -> None:
    await store.call("board/report", {"reports": to_reports(reader, problems)}, once=True)
    log_problems(reader, problems)
