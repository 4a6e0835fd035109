"""Sleeps, answers and children: what a run waits for without a worker."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import orjson
from pydantic import BaseModel

from dispatcher.board.access import BoardAccess
from dispatcher.board.rules.artifacts import Position, load_payload, misfit
from dispatcher.context.attempt import check_output
from dispatcher.context.children import check_children
from dispatcher.errors import RunFailed
from dispatcher.logs import log_event
from dispatcher.model.signature import Signature
from dispatcher.steps.journal import Journal
from dispatcher.steps.record import LEAST_BYTES, Entry, Identity
from dispatcher.store.core import without_none
from dispatcher.store.runs import NewRun, RunGroup, group_runs, read_json


async def sleep(journal: Journal, caller: object, name: str, end: dict[str, int]) -> None:
    """`end` has `delay` or `ends`."""
    identity = journal.identify("sleep", name, caller)
    if _outcome(journal, identity) is None:
        await _wait(journal, identity, {"reason": "sleep", **end})


async def wait_for(
    journal: Journal,
    caller: object,
    model: type[BaseModel],
    type_name: str,
    correlation_id: str,
    timeout: int | None,
) -> BaseModel | None:
    identity = journal.identify("wait_for", f"{type_name} {correlation_id}", caller)
    wait: dict[str, Any] = {
        "reason": "answer",
        "type": type_name,
        "correlation_id": correlation_id,
        "after": journal.last_answers.get(identity.name) or str(_looking_back_to(journal)),
        "delay": timeout,
    }
    entry = _outcome(journal, identity) or await _wait(journal, identity, wait)
    while entry.status == "succeeded":
        id, _, payload = journal.record.values[identity.field].partition(b"\t")
        journal.last_answers[identity.name] = id.decode()
        try:
            return load_payload(model, payload)
        except Exception as error:
            if _is_built_upon(journal, entry):
                journal.refuse_misfit(identity, error)
            # Anyone can publish, and a malformed answer must not use up the question.
            where = {"type": type_name, "artifact_id": id.decode(), "reason": misfit(error)}
            log_event(logging.WARNING, "answer_passed_over", run_id=journal.attempt.id, **where)
        entry = await _wait(journal, identity, wait | {"after": id.decode()})
    return None


async def children(
    journal: Journal,
    identity: Identity,
    count: int,
    new_run: Callable[[int], NewRun],
    signature: Signature | None,
) -> list[Any]:
    """Their results in order, with a `RunFailed` for each that did not succeed."""
    values = journal.record.values
    endings = [values.get(f"{identity.field}#{place}", b"") for place in range(count)]
    if count and _outcome(journal, identity) is None:
        # After a retry by hand, those that had succeeded are not started again.
        places = [n for n, ending in enumerate(endings) if not ending.startswith(b"succeeded")]
        groups = _new_children(journal, identity, [new_run(place) for place in places])
        room = journal.record.room - LEAST_BYTES * len(places)
        wait = {"reason": "children", "count": count, "places": places, "room": room}
        await _wait(journal, identity, wait, groups)
    if (stored := int(values.get(identity.field, 0))) != count:
        journal.refuse(
            f"{identity} has {count:,} arguments in this replay, and had {stored:,} at first. "
            "Work them out in a step, so that every replay has the same."
        )
    return [_read_ending(journal, identity, ending, signature) for ending in endings]


def _outcome(journal: Journal, identity: Identity) -> Entry | None:
    """A wait that was given up, as when its run was cancelled, is to begin again."""
    entry = journal.record.entries.get(identity.field)
    return None if entry is None or entry.status == "cancelled" else entry


async def _wait(
    journal: Journal, identity: Identity, wait: dict[str, Any], groups: list[RunGroup] | None = None
) -> Entry:
    """Returns only if the wait is already over."""
    record, field = journal.record, identity.field
    with _the_only_wait(journal, identity):
        wait = wait | {"field": field, "order": journal.next_order(identity)}
        if earlier := record.entries.get(field):
            wait |= {"again": True, "since": earlier.started_at}
        if not journal.is_durable:
            await journal.committer.require_fleet()
        journal.check_alive()
        outcome = await journal.begin_wait(without_none(wait), groups)
        if deadlock := outcome.get("deadlock"):
            journal.refuse(
                f"{identity} would wait for ever: its child's {deadlock['held']} is held by "
                f"run {deadlock['holder']}, which waits for that child. Give the child another."
            )
        if "entry" not in outcome:
            await journal.suspend()
    entry = record.entries[field] = Entry(*orjson.loads(outcome["entry"]))
    if outcome["value"]:
        record.values[field] = outcome["value"]
        record.count(outcome["value"])
    return entry


@contextlib.contextmanager
def _the_only_wait(journal: Journal, identity: Identity) -> Iterator[None]:
    if journal.wait is not None:
        journal.refuse(
            f"{identity} was called while {journal.wait} was waiting, and a run has one wait at a "
            "time. Wait for one after the other; for many children at once, use ctx.map."
        )
    if journal.record.room < 0:
        journal.refuse_size(identity)
    journal.wait = identity
    try:
        yield
    finally:
        if not journal.is_suspended:
            journal.wait = None


def _looking_back_to(journal: Journal) -> Position:
    attempt = journal.attempt
    if triggers := attempt.state(BoardAccess).records:
        return max(Position.parse(trigger["id"]) for trigger in triggers)
    # A schedule's run is stored long before its time.
    header = attempt.header
    began = min(header.fire_time or 0, attempt.inputs["now"])
    return Position.before(max(header.enqueued_at, began))


def _is_built_upon(journal: Journal, entry: Entry) -> bool:
    return any(
        other.order > entry.order and other.started_at >= entry.ended_at
        for other in journal.record.entries.values()
    )


def _new_children(journal: Journal, identity: Identity, runs: Sequence[NewRun]) -> list[RunGroup]:
    attempt = journal.attempt
    check_children(attempt.runtime.settings, len(runs))
    check_output(attempt.runtime.settings, sum(len(run.arguments) for run in runs))
    if LEAST_BYTES * len(runs) > journal.record.room:
        journal.refuse_size(identity)
    own = {"parent": attempt.id, "awaited": True}
    return group_runs((id, spec | own, arguments) for id, spec, arguments in runs)


def _read_ending(
    journal: Journal, identity: Identity, ending: bytes, signature: Signature | None
) -> Any:
    status, id, report = ending.split(b"\t", 2)
    if status == b"too_large":
        journal.refuse_size(identity)
    if status != b"succeeded":
        told = read_json(report)
        error = RunFailed(
            id.decode(), status.decode(), told.get("error", ""), told.get("traceback")
        )
        return journal.note_final(error, identity)
    try:
        return signature.results.load(report) if signature else read_json(report).get("value")
    except Exception as error:
        journal.refuse_misfit(identity, error)
