"""Retries and cancels runs, in the order of their enqueueing."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from dispatcher.errors import Conflict, DispatcherError, RunNotFound
from dispatcher.model.search import BulkReport
from dispatcher.store.core import Store

Action: TypeAlias = Literal["retry", "cancel"]

_ACTS_IN_A_CALL = 100
_READS_IN_A_CALL = 1000


async def retry_one(store: Store, id: str) -> None:
    if refusal := _refusal(id, await _act_on_one(store, "retry", id)):
        raise refusal


async def cancel_one(store: Store, id: str) -> bool:
    """Returns false if the run had already ended."""
    outcome = await _act_on_one(store, "cancel", id)
    if outcome.get("missing"):
        raise RunNotFound(id)
    return not outcome.get("ended")


async def act(
    store: Store, action: Action, ids: Sequence[str], progress: Callable[[int], object] | None
) -> BulkReport:
    report, after = BulkReport(), None
    ids = await _in_order(store, ids)
    for first in range(0, len(ids), _ACTS_IN_A_CALL):
        batch = ids[first : first + _ACTS_IN_A_CALL]
        try:
            answer = (await store.call(action, {"ids": batch, "after": after}, once=True)).answer
        except DispatcherError as error:
            if first == 0:
                raise
            report.interruption = str(error)
            break
        after = answer.get("last")
        for id, outcome in zip(batch, answer["outcomes"], strict=True):
            if refusal := _refusal(id, outcome or {}):
                report.refused[id] = str(refusal)
            else:
                report.done.append(id)
                report.stopping += [id] if "stopping" in outcome else []
        if progress:
            progress(first + len(batch))
    return report


async def _in_order(store: Store, ids: Sequence[str]) -> list[str]:
    """An id tells only the clock of the client that made it, and a schedule's not even that."""
    times: list[int] = []
    for first in range(0, len(ids), _READS_IN_A_CALL):
        request = {"ids": ids[first : first + _READS_IN_A_CALL]}
        times += (await store.call("read_enqueue_times", request)).answer["times"]
    return [id for _, id in sorted(set(zip(times, ids, strict=True)))]


async def _act_on_one(store: Store, action: Action, id: str) -> dict[str, Any]:
    answer = (await store.call(action, {"ids": [id]}, once=True, id=id)).answer
    return answer["outcomes"][0] or {}


def _refusal(id: str, outcome: dict[str, Any]) -> DispatcherError | None:
    if outcome.get("missing"):
        return RunNotFound(id)
    if outcome.get("ended"):
        return Conflict(f"Run {id} had already ended.")
    if status := outcome.get("status"):
        return Conflict(f"Run {id} is {status}. Only failed, cancelled and lost runs are retried.")
    if refusal := outcome.get("refusal"):
        return Conflict(f"Run {id} was not retried: {refusal}.")
    if holder := outcome.get("holder"):
        return Conflict(f"Run {id} was not retried: the newer run {holder} has its key now.")
    return None
