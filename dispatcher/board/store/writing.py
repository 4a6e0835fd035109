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
from dispatcher.store.sharing import SharedCall, in_batches

_IDS_IN_AN_EVENT = 100


async def publish(store: Store, drafts: Sequence[Draft]) -> list[Published]:
    if len(drafts) == 1:
        return [await _publish_shared(store, drafts[0])]
    published: list[Published] = []
    for batch in in_batches(drafts, itemgetter(-1)):
        published += await _publish_batch(store, batch)
    return published


async def _publish_batch(store: Store, drafts: Sequence[Draft]) -> list[Published]:
    blobs = Blobs()
    request = {"drafts": pack(drafts, blobs)}
    _, correlation_id, _, _ = drafts[0]
    answer = (
        await store.call("board/publish", request, blobs, once=True, id=correlation_id)
    ).answer
    duplicates = set(answer["duplicates"])
    return [Published(id, n in duplicates) for n, id in enumerate(answer["ids"], 1)]


_publish_shared: SharedCall[Draft, Published] = SharedCall(
    _publish_batch, payload_of=itemgetter(-1), id_of=itemgetter(1), is_repeatable=False
)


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
