"""Judges a Redis server and a namespace. Each finding that is not fine says how to mend it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from dispatcher.board.rules.records import BoardInfo
from dispatcher.cli.views import span
from dispatcher.model.records import ScheduleInfo, Status
from dispatcher.telemetry.lateness import overdue_seconds, waited_seconds

_LATE_SECONDS = 60
_NEARLY_FULL = 0.9
_NAMES_SHOWN = 5


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"
    """Work is not being done, or can be lost at any moment."""


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str
    mend: str | None = None


def examine_server(facts: Mapping[str, str]) -> list[Finding]:
    if "redis_version" not in facts:
        detail = (
            "The server does not answer INFO, so its version, eviction and persistence are unknown."
        )
        mend = (
            "Allow INFO for this user, or see for yourself that it has noeviction and appendonly."
        )
        return [Finding("server", Verdict.WARNING, detail, mend)]
    return [_version(facts), _eviction(facts), _memory(facts), _persistence(facts)]


def examine_commands(refused: Sequence[str], replicas: int) -> Finding:
    """Of a server that has taken a trial write."""
    if refused:
        return Finding(
            "writes",
            Verdict.PROBLEM,
            f"Redis does not allow commands that Dispatcher needs: {', '.join(refused)}.",
            f"Give the user `{' '.join(f'+{name.lower()}' for name in refused)}`, "
            "or use a server that has them.",
        )
    confirmed = f" Replicas that must confirm a write, and did: {replicas}." if replicas else ""
    return Finding("writes", Verdict.OK, f"Scripts can write, with every command.{confirmed}")


def examine_fleet(status: Status, declared: Sequence[ScheduleInfo]) -> list[Finding]:
    return [
        _leader(status),
        _workers(status),
        *_releases(status),
        _unserved(status),
        *_unmet_needs(status),
        _backlog(status),
        *_schedules(status, declared),
        *_dead_letters(status),
    ]


def examine_board(board: BoardInfo) -> Iterator[Finding]:
    consumers = [consumer for kind in board.types for consumer in kind.consumers]
    # An agent on a timer is meant to let its input gather.
    reactive = {agent.name for agent in board.agents if agent.trigger == "artifact"}
    if late := [c for c in consumers if c.agent in reactive and c.lag_seconds > _LATE_SECONDS]:
        names = _some(f"{c.agent!r} ({c.unread:,} unread, {span(c.lag_seconds)})" for c in late)
        mend = "Start or add workers whose app declares the agent."
        yield Finding("agents", Verdict.WARNING, f"Agents are behind: {names}.", mend)


def _version(facts: Mapping[str, str]) -> Finding:
    """A server that is too old is refused on connecting, with its own message."""
    if valkey := facts.get("valkey_version"):
        return Finding("version", Verdict.OK, f"Valkey {valkey}.")
    return Finding("version", Verdict.OK, f"Redis {facts['redis_version']}.")


def _eviction(facts: Mapping[str, str]) -> Finding:
    policy = facts.get("maxmemory_policy", "not reported")
    if policy == "noeviction":
        return Finding("eviction", Verdict.OK, "The eviction policy is noeviction.")
    is_limited = facts.get("maxmemory", "0") != "0"
    when = "when it is full" if is_limited else "once maxmemory is set"
    return Finding(
        "eviction",
        Verdict.PROBLEM if is_limited else Verdict.WARNING,
        f"The eviction policy is {policy}: {when}, Redis can drop runs and schedules in silence.",
        "Set `maxmemory-policy noeviction` in Redis's configuration.",
    )


def _memory(facts: Mapping[str, str]) -> Finding:
    used, most = int(facts.get("used_memory", 0)), int(facts.get("maxmemory", 0))
    detail = f"{used / 2**20:,.0f} MiB in use" + (f" of {most / 2**20:,.0f}." if most else ".")
    if not most or used < most * _NEARLY_FULL:
        return Finding("memory", Verdict.OK, detail)
    return Finding(
        "memory",
        Verdict.PROBLEM if used >= most else Verdict.WARNING,
        f"{detail} A full Redis refuses new runs.",
        "Raise maxmemory, drain the backlog, or lower DISPATCHER_SUCCEEDED_RETENTION, "
        "DISPATCHER_SUCCEEDED_LIMIT, DISPATCHER_FAILED_RETENTION or DISPATCHER_FAILED_LIMIT.",
    )


def _persistence(facts: Mapping[str, str]) -> Finding:
    writes = ("aof_last_write_status", "rdb_last_bgsave_status")
    if any(facts.get(name, "ok") != "ok" for name in writes):
        mend = "Free space on Redis's disk, and read its log."
        return Finding("persistence", Verdict.PROBLEM, "Redis's last write to disk failed.", mend)
    if facts.get("aof_enabled") != "1":
        loss = "everything" if facts.get("save") == "" else "whatever came after the last snapshot"
        detail = f"The append-only file is off: a restart of Redis loses {loss}."
        return Finding("persistence", Verdict.WARNING, detail, "Set `appendonly yes`.")
    if (fsync := facts.get("appendfsync")) == "no":
        detail = "The append-only file is never synced: a power cut can lose much recent work."
        return Finding("persistence", Verdict.WARNING, detail, "Set `appendfsync everysec`.")
    synced = f", with appendfsync {fsync}" if fsync else ""
    return Finding("persistence", Verdict.OK, f"The append-only file is on{synced}.")


def _leader(status: Status) -> Finding:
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
        detail = f"Workers have stopped renewing their lease: {_some(silent)}."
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
        parts = "; ".join(f"{version} on {_some(each)}" for version, each in sorted(names.items()))
        mend = "Finish the upgrade: restart the older processes on the newest release."
        yield Finding("releases", Verdict.WARNING, f"The fleet is mixed: {parts}.", mend)
    elif names:
        yield Finding("releases", Verdict.OK, f"Every process runs {min(names)}.")


def _unmet_needs(status: Status) -> Iterator[Finding]:
    if unmet := [f"{q.task!r} needs {need!r}" for q in status.queues for need in q.unmet_needs]:
        detail = f"Runs are left alone, since no live worker has what they need: {_some(unmet)}."
        mend = "Start a worker of the release that enqueued them."
        yield Finding("releases", Verdict.PROBLEM, detail, mend)


def _unserved(status: Status) -> Finding:
    unserved = [queue for queue in status.queues if not queue.has_worker]
    if not unserved:
        return Finding("tasks", Verdict.OK, "Every waiting run has a worker that can take it.")
    names = _some(f"{q.task!r} in queue {q.queue!r} ({q.waiting:,} waiting)" for q in unserved)
    return Finding(
        "tasks",
        Verdict.PROBLEM,
        f"No worker can take {names}.",
        "Start a worker whose app has the task and whose --queues include its queue. "
        "If the name is a mistake, `dispatcher runs cancel --task NAME`.",
    )


def _backlog(status: Status) -> Finding:
    ages = [(waited_seconds(q, status.now), q) for q in status.queues if q.has_worker]
    if late := [
        f"{q.task!r} ({q.due:,} due, {span(age)})" for age, q in ages if age > _LATE_SECONDS
    ]:
        mend = "Add workers, raise --concurrency, or loosen the task's own limits."
        return Finding("backlog", Verdict.WARNING, f"Runs are late: {_some(late)}.", mend)
    return Finding("backlog", Verdict.OK, "No worker is more than a minute behind.")


def _schedules(status: Status, declared: Sequence[ScheduleInfo]) -> Iterator[Finding]:
    delays = {each.id: overdue_seconds(each, status.now) for each in declared}
    late = [f"{id!r} by {span(delay)}" for id, delay in delays.items() if delay > _LATE_SECONDS]
    if late:
        detail = f"Schedules are overdue: {_some(sorted(late))}."
        yield Finding("schedules", Verdict.PROBLEM, detail, "Ask `dispatcher why ID`.")
    if status.broken_schedules:
        detail = f"Schedules that cannot be planned: {status.broken_schedules:,}."
        mend = "`dispatcher audit --event schedule_broken` names them. Put or declare each again."
        yield Finding("schedules", Verdict.PROBLEM, detail, mend)
    if not late and not status.broken_schedules:
        yield Finding("schedules", Verdict.OK, "None is broken, and no declared one is overdue.")


def _dead_letters(status: Status) -> Iterator[Finding]:
    if failed := status.runs.get("failed"):
        mend = "See `dispatcher runs list --status failed`, then `dispatcher runs retry`."
        yield Finding("failed runs", Verdict.WARNING, f"Failed runs on record: {failed:,}.", mend)
    if lost := status.runs.get("lost"):
        detail = f"Lost runs, which may or may not have executed: {lost:,}."
        mend = (
            "See `dispatcher runs list --status lost`, and check each one's effect before a retry."
        )
        yield Finding("lost runs", Verdict.WARNING, detail, mend)


def _some(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
