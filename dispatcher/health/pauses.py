"""Reports what is paused, since a pause that is forgotten is an outage."""

from collections.abc import Iterator

from dispatcher.health.findings import Finding, Verdict, some, span
from dispatcher.model.records import Status


def examine_pauses(status: Status) -> Iterator[Finding]:
    if not status.pauses:
        yield Finding("pauses", Verdict.OK, "No queue or task is paused.")
        return
    names = some(
        f"{each.describe()} for {span((status.now - each.since).total_seconds())}"
        + (f" ({each.reason!r})" if each.reason else "")
        for each in status.pauses
    )
    waiting = sum(queue.waiting for queue in status.queues if queue.paused)
    detail = f"These are paused, with {waiting:,} waiting: {names}."
    mend = "When it is time, `dispatcher queues resume QUEUE`, or with `--task NAME`."
    yield Finding("pauses", Verdict.WARNING, detail, mend, "queues")
    if old := [x.name for x in status.workers if x.alive and "flow" not in x.abilities]:
        detail = f"Workers of an earlier release ignore every pause: {some(old)}."
        yield Finding("releases", Verdict.PROBLEM, detail, "Stop or upgrade them.")
