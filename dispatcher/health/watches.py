"""Judges watches. A schedule whose watch fails does not hear of changes."""

from dispatcher.health.findings import Finding, Verdict
from dispatcher.model.records import Status
from dispatcher.store.core import Store


async def examine_watches(store: Store, status: Status) -> list[Finding]:
    answer = (await store.call("cadence/find_failing_watches")).answer
    if not answer["count"]:
        return []
    named = [f"{w['id']!r} ({w['failures']:,} in a row: {w['error']})" for w in answer["some"]]
    more = f" and {answer['count'] - len(named):,} more" if answer["count"] > len(named) else ""
    detail = f"Watches fail, so their schedules hear of no change: {', '.join(named)}{more}."
    mend = "Ask `dispatcher why ID`, and mend the watch's task. Its next look catches up."
    return [Finding("watches", Verdict.PROBLEM, detail, mend, "schedules")]
