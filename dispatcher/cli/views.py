"""How runs, queues and workers look in a terminal."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from pydantic_core import to_json
from rich import box
from rich.table import Table

from dispatcher.cli.output import cell, console, print_line, print_table
from dispatcher.health.findings import span
from dispatcher.model.failures import Failures
from dispatcher.model.lateness import waited_seconds
from dispatcher.model.records import QueueInfo, RunInfo, StepInfo, WorkerInfo

_LONGEST_DETAIL = 70


def print_queues(queues: Iterable[QueueInfo], now: datetime) -> None:
    print_table(
        ["Queue", "Task", "Waiting", "Due", "Oldest or next", "Worker"],
        [
            (q.queue, q.task, q.waiting, q.due, _head(q, now), "yes" if q.has_worker else "NONE")
            for q in queues
        ],
        empty="Nothing is waiting.",
    )


def print_workers(workers: Iterable[WorkerInfo], now: datetime) -> None:
    print_table(
        ["Worker", "Release", "Running", "Slots", "Queues", "State"],
        [
            (w.name, w.version, w.running, w.concurrency, _served(w), _state(w, now))
            for w in workers
        ],
        empty="No workers.",
    )


def print_runs(found: Sequence[RunInfo], *, empty: str) -> None:
    if not found:
        print_line(empty)
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    # An id is there to be copied, so it stays on one line for as long as the rest can give way.
    fits = max(len(run.id) for run in found) <= console().width // 2
    table.add_column("Run", no_wrap=fits, overflow="fold")
    table.add_column("Task", overflow="fold")
    table.add_column("Status", no_wrap=True)
    for column in ("When", "Detail"):
        table.add_column(column, overflow="fold")
    for run in found:
        table.add_row(
            *map(cell, (run.id, run.task, run.status, _when(run), _shortened(_detail(run))))
        )
    console().print(table)


def print_failures(failures: Failures, *, most: int | None = None) -> None:
    groups, status = failures.groups[:most], failures.status
    print_table(
        [status.capitalize(), "Task", "Error", "First", "Last", "Cause"],
        [(g.count, g.task, _shortened(g.error), g.first_at, g.last_at, g.cause) for g in groups],
        empty=f"No {status} runs.",
    )
    command = "dispatcher runs failures" + ("" if status == "failed" else f" --status {status}")
    if not failures.complete:
        read = f"the newest {failures.looked_at:,} of {failures.total:,}"
        print_line(f"These are among {read}. For all, see `{command}`.")
    elif len(failures.groups) > len(groups):
        print_line(f"And {len(failures.groups) - len(groups):,} more groups: see `{command}`.")


def print_run(run: RunInfo) -> None:
    facts = {
        "Run": run.id,
        "Task": run.task,
        "Status": run.status + (", and told to stop" if run.cancel_requested else ""),
        "Reason": run.wait_reason,
        "Queue": f"{run.queue}, priority {run.priority}",
        "Schedule": run.schedule_id,
        "Slot": run.fire_time,
        "Parent": run.parent_id,
        "Key": run.key,
        "Enqueued": run.enqueued_at,
        "Due": run.due_at,
        "Started": run.started_at,
        "Ended": run.ended_at,
        "Worker": run.worker,
        "Attempts": run.attempts,
        "Progress": _progress(run),
        "Arguments": to_json(run.shown_args).decode(),
        "Result": to_json(run.result).decode() if run.status == "succeeded" else None,
        "Error": run.error,
    }
    for name, value in facts.items():
        if value is not None:
            print_line(f"{name:<10} {cell(value).plain}")
    if run.steps:
        print_line("\nSteps and waits:")
        steps = [(x.started_at, x.kind, x.name, x.status, _step_detail(x)) for x in run.steps]
        print_table(["Started", "Kind", "Name", "Status", "Detail"], steps)
    if run.history:
        print_line("\nAttempts that did not succeed, oldest first:")
        rows = [(each.started_at, each.worker, each.error) for each in run.history]
        print_table(["Started", "Worker", "Error"], rows)
    latest = run.history[-1].traceback if run.history and run.status != "succeeded" else None
    if traceback := run.traceback or latest:
        print_line("\n" + traceback.rstrip())


def _step_detail(step: StepInfo) -> str:
    if step.ended_at is None:
        return f"until {cell(step.ends_at).plain}" if step.ends_at else ""
    return step.error or f"took {span((step.ended_at - step.started_at).total_seconds())}"


def _head(queue: QueueInfo, now: datetime) -> str:
    if queue.paused:
        return "PAUSED"
    if queue.oldest_due_at:
        held = "" if queue.ready else ", held back"
        return f"due for {span(waited_seconds(queue, now))}{held}"
    if queue.next_due_at is None:
        return "in line" if queue.waiting_in_line == queue.waiting else "in a wait"
    return f"in {span((queue.next_due_at - now).total_seconds())}"


def _served(worker: WorkerInfo) -> str:
    return ", ".join(worker.queues or ["all"])


def _state(worker: WorkerInfo, now: datetime) -> str:
    if worker.alive:
        return f"up {span((now - worker.started_at).total_seconds())}"
    return f"SILENT for {span((now - worker.renewed_at).total_seconds())}"


def _when(run: RunInfo) -> object:
    return run.due_at if run.status == "waiting" else run.ended_at or run.started_at


def _detail(run: RunInfo) -> str:
    return run.error or run.wait_reason or _progress(run) or to_json(run.shown_args).decode()


def _progress(run: RunInfo) -> str | None:
    if run.progress is None:
        return None
    total = "" if run.progress.total is None else f" of {run.progress.total:,.10g}"
    return f"{run.progress.done:,.10g}{total}"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_DETAIL else text[: _LONGEST_DETAIL - 1] + "…"
