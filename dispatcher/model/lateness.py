"""How late a queue or a schedule is. Metrics and commands share these, and so agree."""

from datetime import datetime

from dispatcher.model.records import QueueInfo, ScheduleInfo

LATE_SECONDS = 60


def waited_seconds(queue: QueueInfo, now: datetime) -> float:
    """How long the oldest run has been due. What is paused is not late."""
    if queue.paused or queue.oldest_due_at is None:
        return 0.0
    return max(0.0, (now - queue.oldest_due_at).total_seconds())


def overdue_seconds(schedule: ScheduleInfo, now: datetime) -> float:
    if schedule.status != "active" or schedule.in_flight or not schedule.next_fire_time:
        return 0.0
    if schedule.wait_reason:
        return 0.0
    jitter = schedule.definition.jitter_ms / 1000 if schedule.definition else 0
    return max(0.0, (now - schedule.next_fire_time).total_seconds() - jitter)
