"""What other task queues call our options, for the error that such a name gets.

docs/celery.md has the same for a reader, and a test holds the two together.
"""

from collections.abc import Collection

from dispatcher.model.names import nearest

_TASK, _ENQUEUE, _SCHEDULE, _APP = "@app.task", "task.options", "app.schedule", "Dispatcher"

RENAMED = {
    "soft_time_limit": ("timeout", _TASK),
    "time_limit": ("timeout", _TASK),
    "task_soft_time_limit": ("timeout", _TASK),
    "task_time_limit": ("timeout", _TASK),
    "job_timeout": ("timeout", _TASK),
    "max_retries": ("retries", _TASK),
    "max_tries": ("retries", _TASK),
    "retry_kwargs": ("retries", _TASK),
    "autoretry_for": ("retry_on", _TASK),
    "dont_autoretry_for": ("retry_on", _TASK),
    "default_retry_delay": ("backoff", _TASK),
    "retry_backoff": ("backoff", _TASK),
    "retry_backoff_max": ("backoff", _TASK),
    "link_error": ("on_failure", _TASK),
    "routing_key": ("queue", _TASK),
    "task_routes": ("queue", _TASK),
    "countdown": ("delay", _ENQUEUE),
    "eta": ("at", _ENQUEUE),
    "task_id": ("key", _ENQUEUE),
    "run_every": ("every", _SCHEDULE),
    "crontab": ("cron", _SCHEDULE),
    "broker": ("url", _APP),
    "broker_url": ("url", _APP),
    "result_expires": ("succeeded_retention", _APP),
}
"""Our name, and the call that takes it."""

_ADVICE = {
    ("bind",): "Leave it out, and name the handler's first parameter ctx: every handler gets one.",
    ("acks_late", "task_acks_late", "reject_on_worker_lost"): (
        "Leave it out: a run whose worker dies is started again. For a task that must not be, "
        'write @app.task(delivery="at-most-once").'
    ),
    ("retry_jitter",): "Leave it out: each backoff is lengthened a little at random.",
    ("ignore_result", "track_started"): "Leave it out: every run's status and result are stored.",
    ("backend", "result_backend"): "Leave it out: results are kept in the same Redis as the runs.",
    ("serializer", "task_serializer", "accept_content", "pydantic"): (
        "Leave it out: arguments and results are JSON, typed by the handler's annotations."
    ),
    ("base",): "Wrap attempts with @app.middleware, and open resources in the app's lifespan.",
    ("link", "chord"): "Call the next task from a handler, with ctx.call, ctx.map or ctx.enqueue.",
    ("include", "imports"): "Import the modules that declare tasks from the one that APP names.",
    ("task_always_eager",): "In tests, run tasks with dispatcher.testing.Harness.",
    ("worker_prefetch_multiplier",): "Leave it out: a worker takes only what it can start.",
    ("beat_schedule",): "Call app.schedule(id, task, ...) for each entry.",
    ("schedule",): 'Give app.schedule a trigger, such as every="30s" or cron="0 9 * * MON".',
    ("kwargs",): "Pass arguments to enqueue(...) as to a function, and to app.schedule as args=.",
}
EXPLAINED = {name: advice for names, advice in _ADVICE.items() for name in names}
"""Celery's options that have no one counterpart."""


def suggest_option(name: str, known: Collection[str]) -> str:
    """Sentences to append to the error for an unknown option, or nothing."""
    if name in EXPLAINED:
        return f' {EXPLAINED[name]} See "Coming from Celery" in the manual.'
    if name not in RENAMED:
        return nearest(name, known)
    ours, call = RENAMED[name]
    return nearest(ours, known) if ours in known else f" Write {call}({ours}=...)."
