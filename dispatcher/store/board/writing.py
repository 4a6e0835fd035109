"""Putting artifacts on the board, and reporting those that a reader passed over."""

import logging
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, TypeAlias

from dispatcher.logs import log_event
from dispatcher.model.board.records import Published
from dispatcher.model.board.subscriptions import Problem
from dispatcher.model.payloads import storable_text
from dispatcher.store.core import Blobs, Store, to_blob, without_none
from dispatcher.store.runs import in_batches

_BLOBS_IN_A_DRAFT = 4
_IDS_IN_AN_EVENT = 100


Draft: TypeAlias = tuple[bytes, bytes, bytes, bytes]
"""An artifact that has no id yet, as the blobs that `board.publish` takes in Lua."""


def to_draft(
    type_name: str,
    payload: bytes,
    producer: str,
    tags: frozenset[str],
    correlation_id: str,
    depth: int = 0,
    run_id: str | None = None,
    carried: Any = None,
    key: tuple[str, int] | None = None,
) -> Draft:
    """`key` comes with its lifetime."""
    about: dict[str, Any] = {"producer": producer, "depth": depth, "run_id": run_id}
    if tags:
        about["tags"] = sorted(tags)
    if carried:
        about["carried"] = carried
    label = type_name if key is None else f"{type_name}\t{key[0]}\t{key[1]}"
    return label.encode(), correlation_id.encode(), to_blob(about), payload


def pack(drafts: Iterable[Draft], blobs: Blobs) -> list[int]:
    """Adds them to `blobs`, since JSON would cost Lua far more. Returns where each begins."""
    first = len(blobs) + 1
    blobs += chain.from_iterable(drafts)
    return list(range(first, len(blobs) + 1, _BLOBS_IN_A_DRAFT))


async def publish(store: Store, drafts: Sequence[Draft]) -> list[Published]:
    """Only a draft that is published alone may have a key."""
    published = []
    for batch in in_batches(drafts, itemgetter(-1)):
        blobs = Blobs()
        request = {"drafts": pack(batch, blobs)}
        _, correlation_id, _, _ = batch[0]
        reply = await store.call(
            "board_publish", request, blobs, once=True, id=correlation_id.decode()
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
    await store.call("board_report", {"reports": to_reports(reader, problems)}, once=True)
    log_problems(reader, problems)
