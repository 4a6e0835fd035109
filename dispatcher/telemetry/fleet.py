"""The metrics that describe a whole namespace, read from Redis at each scrape.

They come from one place, so that a sum counts them once: from `web` while that is being scraped,
and from the leading scheduler otherwise. A scrape's cost follows the number of tasks, workers and
declared schedules, never that of runs or of run-time schedules.
"""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence

from dispatcher.board.rules.records import BoardInfo
from dispatcher.client.base import BaseClient
from dispatcher.errors import DispatcherError
from dispatcher.health.findings import Finding
from dispatcher.health.judgement import judge, read_snapshot
from dispatcher.model.lateness import overdue_seconds, waited_seconds
from dispatcher.model.records import ScheduleInfo, Status
from dispatcher.money.budgets import BudgetInfo
from dispatcher.runtime import runtime_of
from dispatcher.store import tasks
from dispatcher.store.core import Store
from dispatcher.telemetry.families import Families
from dispatcher.telemetry.pacing import RUN_TIME

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# Any client can make up the name of a task, a queue or a type, so there has to be a bound.
MAX_SERIES = 500
OTHERS = "(others)"

# Well inside Prometheus's default timeout, so that an outage of Redis is reported as such.
_SECONDS_TO_READ = 4.0
_ENDINGS = ("succeeded", "failed", "cancelled", "lost")
_NAMED_COUNTERS = {
    "slots_missed": ("slots_missed", "Slots that passed without a run, as in an outage."),
    "overlap_skipped": ("slots_skipped", "Slots skipped because a run was still in flight."),
    "lease_lost": ("leases_lost", "Attempts taken back from a worker that stopped renewing."),
    "duplicate_refused": ("duplicates_refused", "Dispatches refused because their key was taken."),
    "runs_expired": ("runs_expired", "Runs cancelled because they had not started in time."),
    "runs_debounced": ("runs_debounced", "Enqueues that replaced the arguments of a waiting run."),
}


async def scrape(client: BaseClient) -> bytes:
    """What `web` serves. With Redis away, it is `dispatcher_redis_up 0` rather than an error."""
    families = Families(client.namespace)
    await add_fleet(families, runtime_of(client).store, as_leader=False)
    return families.render()


async def add_fleet(families: Families, store: Store, *, as_leader: bool) -> None:
    try:
        async with asyncio.timeout(_SECONDS_TO_READ):
            if not as_leader:
                await store.call("note_scrape", patience=1)
            elif (await store.call("read_scrape")).answer["scraped"]:
                return
            snapshot, queues = await read_snapshot(store), await tasks.declared_queues(store)
            findings = (await judge(store, snapshot)).findings
    except (DispatcherError, TimeoutError):
        reached = False
    else:
        reached, status = True, snapshot.status
        _add_health(families, findings)
        _add_members(families, status)
        _add_runs(families, status)
        _add_queues(families, status, queues)
        _add_schedules(families, status, snapshot.declared)
        _add_board(families, snapshot.board)
        _add_budgets(families, snapshot.budgets)
    families.gauge("redis_up", "Whether this scrape could read the namespace.", reached)


def _add_health(families: Families, findings: Sequence[Finding]) -> None:
    worst: dict[tuple[str], int] = {}
    for each in findings:
        worst[each.check,] = max(worst.get((each.check,), 0), each.verdict.level)
    help = "The verdict of each of `doctor`'s checks: 0 for ok, 1 for a warning, 2 for a problem."
    families.gauge("health", help, worst, ["check"])


def _add_members(families: Families, status: Status) -> None:
    alive = [worker for worker in status.workers if worker.alive]
    families.gauge("leader_present", "Whether a scheduler leads.", status.leader is not None)
    families.gauge("leader_term", "Goes up by one with each election.", status.term)
    families.gauge("workers", "Worker processes whose lease is live.", len(alive))
    slots = sum(worker.concurrency for worker in alive)
    families.gauge("worker_slots", "Runs that the live workers can execute at once.", slots)


def _add_runs(families: Families, status: Status) -> None:
    on_record = {(str(name),): count for name, count in status.runs.items()}
    families.gauge("runs_on_record", "Runs that Redis holds, by status.", on_record, ["status"])
    families.gauge("runs_retrying", "Unfinished runs whose last attempt failed.", status.retrying)
    waits = {(reason,): status.waits.get(reason, 0) for reason in ("sleep", "answer", "children")}
    families.gauge("runs_in_wait", "Durable runs in a wait, by what for.", waits, ["reason"])
    counters = dict(status.counters)
    ended = {(name,): counters.pop(f"runs_{name}", 0) for name in _ENDINGS}
    families.counter("runs_ended", "Runs that have ended, by status.", ended, ["status"])
    for event, (name, help) in _NAMED_COUNTERS.items():
        families.counter(name, help, counters.pop(event, 0))
    rest = {(event,): count for event, count in sorted(counters.items())}
    families.counter("events", "Audit events that have no metric of their own.", rest, ["event"])


def _add_queues(families: Families, status: Status, declared: Mapping[str, str]) -> None:
    waiting, due, ready, paused, unserved = (Counter[tuple[str, ...]]() for _ in range(5))
    age: dict[tuple[str, ...], float] = {}
    # Made-up names have no worker, so they are the first to lose a series of their own.
    ranked = sorted(status.queues, key=lambda queue: (not queue.has_worker, -queue.waiting))
    for rank, queue in enumerate(ranked):
        labels = (queue.queue, queue.task) if rank < MAX_SERIES else (OTHERS, OTHERS)
        waiting[labels] += queue.waiting
        due[labels] += queue.due
        ready[labels] += queue.ready
        paused[labels] += queue.waiting if queue.paused else 0
        unserved[labels] += 0 if queue.has_worker or queue.paused else queue.due
        age[labels] = max(age.get(labels, 0), waited_seconds(queue, status.now))
    # An empty queue reads as zero, not as a gap.
    for task, name in sorted(declared.items()):
        for values in (waiting, due, ready, paused, unserved) if len(waiting) < MAX_SERIES else ():
            values.setdefault((name, task), 0)
            age.setdefault((name, task), 0)
    by = ["queue", "task"]
    families.gauge("queue_waiting_runs", "Runs that wait, whether due or not.", waiting, by)
    families.gauge("queue_due_runs", "Runs that are due and have not started.", due, by)
    families.gauge("queue_ready_runs", "Runs that could start now, with workers enough.", ready, by)
    families.gauge("queue_paused_runs", "Runs whose queue or task is paused.", paused, by)
    pauses = {(each.queue or "", each.task or ""): 1 for each in status.pauses[:MAX_SERIES]}
    families.gauge("queue_paused", "1 for each queue and each task that is paused.", pauses, by)
    families.gauge("queue_unserved_runs", "Due runs that no live worker can take.", unserved, by)
    families.gauge("queue_oldest_age_seconds", "How long the oldest run has been due.", age, by)


def _add_schedules(families: Families, status: Status, declared: Sequence[ScheduleInfo]) -> None:
    families.gauge("schedules", "Schedules, declared or made at run time.", status.schedules)
    families.gauge("schedules_broken", "Schedules that cannot be planned.", status.broken_schedules)
    by = ["schedule"]
    families.gauge(
        "schedule_last_success_timestamp_seconds",
        "When a declared schedule's last successful run ended.",
        {(s.id,): s.last_success_at.timestamp() for s in declared if s.last_success_at},
        by,
    )
    families.gauge(
        "schedule_next_fire_timestamp_seconds",
        "When a declared schedule runs next.",
        {(s.id,): s.next_fire_time.timestamp() for s in declared if s.next_fire_time},
        by,
    )
    families.gauge(
        "schedule_overdue_seconds",
        "How long ago a declared schedule should have started a run.",
        {(s.id,): overdue_seconds(s, status.now) for s in declared},
        by,
    )
    paused = {(s.id,): s.paused for s in declared}
    families.gauge("schedule_paused", "Whether a declared schedule is paused.", paused, by)


def _add_board(families: Families, blackboard: BoardInfo) -> None:
    published = Counter[tuple[str, ...]]()
    # By name, so that a type's counter keeps its series from one scrape to the next.
    for rank, kind in enumerate(blackboard.types):
        published[(kind.name if rank < MAX_SERIES else OTHERS,)] += kind.published
    families.counter("artifacts_published", "Artifacts published, by type.", published, ["type"])
    consumers = [consumer for kind in blackboard.types for consumer in kind.consumers]
    families.gauge(
        "consumer_unread_artifacts",
        "Artifacts that an agent has yet to be handed.",
        {(each.agent, each.type): each.unread for each in consumers},
        ["agent", "type"],
    )
    families.gauge(
        "consumer_lag_seconds",
        "The age of an agent's oldest unread artifact.",
        {(each.agent, each.type): each.lag_seconds for each in consumers},
        ["agent", "type"],
    )


def _add_budgets(families: Families, budgets: Sequence[BudgetInfo]) -> None:
    used: dict[tuple[str, ...], float] = {}
    spent, waiting = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
    for each in budgets:
        owner = f"task:{each.task}" if each.task else f"schedule:{each.schedule}"
        labels = (owner if each.declared else RUN_TIME,)
        used[labels] = max(used.get(labels, 0), each.share_used)
        spent[labels] += each.spent_until is not None
        waiting[labels] += each.waiting
    by = ["budget"]
    families.gauge("budget_used_ratio", "The share of a budget used in its window.", used, by)
    families.gauge("budget_spent", "Budgets that are spent, and so let no run start.", spent, by)
    families.gauge("budget_waiting_runs", "Runs that a budget has held back.", waiting, by)
