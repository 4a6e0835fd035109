"""Judges a namespace: its leader, workers, queues and schedules."""

from collections.abc import Iterator, Sequence

from dispatcher.health.findings import Finding, Verdict, some, span
from dispatcher.model.lateness import LATE_SECONDS, overdue_seconds, waited_seconds
from dispatcher.model.records import ScheduleInfo, Status


def examine_fleet(status: Status, declared: Sequence[ScheduleInfo]) -> list[Finding]:
    return [
        _leader(status),
        _workers(status),
        *_releases(status),
        _unserved(status),
        *_unmet_needs(status),
        _backlog(status),
        *_schedules(status, declared),
    ]


def _leader(status: Status) -> Finding:
    behind = (status.now - (status.planning_due_at or status.now)).total_seconds()
    if status.leader and behind > LATE_SECONDS:
        detail = f"The leader, {status.leader}, is {span(behind)} behind in planning schedules."
        mend = "Read its log, and see whether it or Redis is short of CPU."
        return Finding("leader", Verdict.WARNING, detail, mend, "schedules?among=late")
    if status.leader:
        return Finding("leader", Verdict.OK, f"{status.leader} leads, in term {status.term}.")
    return Finding(
        "leader",
        Verdict.PROBLEM if status.schedules else Verdict.WARNING,
        "There is no leader, so no cron, daily or fixed-rate slot is being planned.",
        "Start `dispatcher scheduler APP`, best on two hosts.",
    )


def _workers(status: Status) -> Finding:
    alive = [worker for worker in status.workers if worker.alive]
    if silent := [worker.name for worker in status.workers if not worker.alive]:
        detail = f"Workers have stopped renewing their lease: {some(silent)}."
        mend = "Read their logs. A scheduler or another worker recovers their runs."
        return Finding("workers", Verdict.WARNING, detail, mend)
    if not alive:
        mend = "Start `dispatcher worker APP`."
        return Finding("workers", Verdict.WARNING, "No worker is running.", mend)
    slots = sum(worker.concurrency for worker in alive)
    busy = f"{status.runs['running']:,} of {slots:,} slots in use"
    return Finding("workers", Verdict.OK, f"{len(alive):,} running, with {busy}.")


def _releases(status: Status) -> Iterator[Finding]:
    names: dict[str, list[str]] = {}
    for worker in status.workers:
        if worker.alive:
            names.setdefault(worker.version, []).append(f"worker {worker.name}")
    for scheduler in status.schedulers:
        names.setdefault(scheduler.version, []).append(f"scheduler {scheduler.name}")
    if len(names) > 1:
        parts = "; ".join(f"{version} on {some(each)}" for version, each in sorted(names.items()))
        mend = "Finish the upgrade: restart the older processes on the newest release."
        yield Finding("releases", Verdict.WARNING, f"The fleet is mixed: {parts}.", mend)
    elif names:
        yield Finding("releases", Verdict.OK, f"Every process runs {min(names)}.")


def _unmet_needs(status: Status) -> Iterator[Finding]:
    if unmet := [f"{q.task!r} needs {need!r}" for q in status.queues for need in q.unmet_needs]:
        detail = f"Runs are left alone, since no live worker has what they need: {some(unmet)}."
        mend = "Start a worker of the release that enqueued them."
        yield Finding("releases", Verdict.PROBLEM, detail, mend)


def _unserved(status: Status) -> Finding:
    unserved = [queue for queue in status.queues if not (queue.has_worker or queue.paused)]
    if not unserved:
        return Finding("tasks", Verdict.OK, "Every waiting run has a worker that can take it.")
    unserved.sort(key=lambda queue: -queue.waiting)
    names = some(f"{q.task!r} in queue {q.queue!r} ({q.waiting:,} waiting)" for q in unserved)
    return Finding(
        "tasks",
        Verdict.PROBLEM,
        f"No worker can take {names}.",
        "Start a worker whose app has the task and whose --queues include its queue. "
        "If the name is a mistake, `dispatcher runs cancel --task NAME`.",
        "queues",
    )


def _backlog(status: Status) -> Finding:
    ages = [(waited_seconds(q, status.now), q) for q in status.queues if q.has_worker]
    ages.sort(key=lambda pair: -pair[0])
    if late := [
        f"{q.task!r} ({q.due:,} due, {span(age)})" for age, q in ages if age > LATE_SECONDS
    ]:
        mend = (
            "Add workers, raise --concurrency, or loosen the task's own limits. "
            "`dispatcher runs list --status waiting --task NAME` says what each waits for."
        )
        return Finding("backlog", Verdict.WARNING, f"Runs are late: {some(late)}.", mend, "queues")
    return Finding("backlog", Verdict.OK, "No run has been due for over a minute.")


def _schedules(status: Status, declared: Sequence[ScheduleInfo]) -> Iterator[Finding]:
    delays = {each.id: overdue_seconds(each, status.now) for each in declared}
    late = [f"{id!r} by {span(delay)}" for id, delay in delays.items() if delay > LATE_SECONDS]
    if late:
        detail = f"Schedules are overdue: {some(sorted(late))}."
        mend = "Ask `dispatcher why ID`."
        yield Finding("schedules", Verdict.PROBLEM, detail, mend, "schedules?among=late")
    if status.broken_schedules:
        detail = f"Schedules that cannot be planned: {status.broken_schedules:,}."
        mend = "`dispatcher audit --event schedule_broken` names them. Put or declare each again."
        yield Finding("schedules", Verdict.PROBLEM, detail, mend, "schedules?among=broken")
    if not late and not status.broken_schedules:
        yield Finding("schedules", Verdict.OK, "None is broken, and no declared one is overdue.")
