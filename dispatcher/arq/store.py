"""The calls of both arq bridges. lua/lib/inbound.lua says how a job and its run stay in step."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dispatcher.errors import LeaseLost
from dispatcher.model.ids import new_id
from dispatcher.model.submissions import Submission
from dispatcher.store.core import Blobs, Store, WrongType
from dispatcher.store.sharing import BATCH_BYTES

BATCH = 500
LOAN_MS = 2000


class Job(NamedTuple):
    id: bytes
    payload: bytes | None
    """None once it has expired."""


class Poll(NamedTuple):
    jobs: list[Job]
    aborted: int
    now: int
    next_due_in: int | None


class Ending(NamedTuple):
    run_id: str
    job: Job
    status: str
    attempts: int
    ended_at: int
    report: bytes


async def poll(store: Store, queue: str) -> Poll:
    request = {"queue": queue, "count": BATCH, "bytes": BATCH_BYTES}
    answer, attached = await store.call("arq/poll", request, patience=0)
    if answer.get("imminent") and not attached and not answer["aborted"]:
        # arq's client may round its time up, so a job that was just enqueued can look deferred.
        await asyncio.sleep(0.002)
        answer, attached = await store.call("arq/poll", request, patience=0)
    if kind := answer.get("wrong_type"):
        raise WrongType(f"The key {queue!r} holds a {kind}, so it is not an arq queue.")
    jobs = list(map(Job, attached[::2], attached[1::2]))
    return Poll(jobs, answer.get("aborted", 0), answer.get("now", 0), answer.get("next_due_in"))


async def adopt(
    store: Store, queue: str, jobs: Sequence[tuple[Job, Submission]], timeouts: Mapping[str, int]
) -> int:
    """Returns how many of the jobs no other worker had adopted meanwhile. `timeouts` is by task."""
    to_stop = store.settings.drain + store.settings.lease
    wanted, blobs = [], Blobs()
    for job, (spec, arguments, error) in jobs:
        run: dict[str, Any] = {"id": new_id(), "spec": spec}
        if error is None:
            run["longest"] = timeouts[spec["task"]] + to_stop
        else:
            run |= {"error": error, "job_id": job.id[:200].decode(errors="backslashreplace")}
        wanted.append(run)
        blobs.extend((job.id, job.payload or b"", arguments))
    reply = await store.call("arq/adopt", {"queue": queue, "jobs": wanted}, blobs, patience=0)
    return int(reply.answer["adopted"])


async def borrow_endings(store: Store, queue: str, *, even_lent: bool = False) -> list[Ending]:
    request = {"queue": queue, "count": BATCH, "bytes": BATCH_BYTES, "loan": LOAN_MS}
    request["even_lent"] = even_lent
    parts = (await store.call("arq/endings", request, patience=0)).attached
    return list(map(_read_ending, parts[::3], parts[1::3], parts[2::3]))


async def reply(
    store: Store, queue: str, results: Sequence[tuple[Ending, bytes]], keep: int | None
) -> None:
    request = {"queue": queue, "ids": [ending.run_id for ending, _ in results], "keep": keep}
    blobs = [part for ending, result in results for part in (ending.job.id, result)]
    await store.call("arq/reply", request, blobs, patience=0)


async def wait_for_ending(store: Store, queue: str, seconds: float) -> None:
    await store.wait_for_hint(f"arq:{queue}", seconds)


async def send(
    store: Store, run_id: str, token: str, *, queue: str, job: str, payload: bytes, lifetime: int
) -> None:
    request = {"id": run_id, "token": token, "queue": queue, "job": job, "lifetime": lifetime}
    if (await store.call("arq/send", request, [payload], patience=0)).answer.get("fenced"):
        raise LeaseLost(f"Run {run_id} was cancelled or reclaimed, so no arq job was enqueued.")


async def watch(store: Store, queue: str, job: str) -> tuple[bytes | None, bool]:
    """The job's result if it has one, and whether it is still in its queue."""
    answer, attached = await store.call("arq/watch", {"queue": queue, "job": job}, patience=0)
    return attached[0], answer["queued"]


def _read_ending(run_id: bytes, stored: bytes, payload: bytes | None) -> Ending:
    status, attempts, ended_at, length, rest = stored.split(b" ", 4)
    job, report = Job(rest[: int(length)], payload), rest[int(length) :]
    return Ending(run_id.decode(), job, status.decode(), int(attempts), int(ended_at), report)
