"""Judges the runs that have failed, been lost, or are retrying."""

from dispatcher.health.findings import Finding, Verdict, span
from dispatcher.model.failures import Trouble
from dispatcher.model.records import Status
from dispatcher.model.search import RunFilter
from dispatcher.store.core import Store
from dispatcher.store.search import tally_failures


async def examine_failures(store: Store, status: Status) -> list[Finding]:
    """However old a failure is, it needs attention until it is retried or trimmed."""
    findings = []
    if status.retrying:
        detail = f"Runs that have raised and are retrying: {status.retrying:,}."
        detail += await _latest(store, status, "retrying")
        mend = "See `dispatcher runs failures --status retrying`."
        see = "failures?status=retrying"
        findings.append(Finding("retrying runs", Verdict.WARNING, detail, mend, see))
    if failed := status.runs.get("failed"):
        detail = f"Failed runs on record: {failed:,}." + await _latest(store, status, "failed")
        mend = "See `dispatcher runs failures`, then `dispatcher runs retry`."
        findings.append(Finding("failed runs", Verdict.WARNING, detail, mend, "failures"))
    if lost := status.runs.get("lost"):
        detail = f"Lost runs, which may or may not have executed: {lost:,}."
        mend = (
            "See `dispatcher runs list --status lost`, and check each one's effect before a retry."
        )
        findings.append(Finding("lost runs", Verdict.WARNING, detail, mend, "runs?status=lost"))
    return findings


async def _latest(store: Store, status: Status, among: Trouble) -> str:
    for group in (await tally_failures(store, among, RunFilter(), most=1)).groups:
        age = span((status.now - group.last_at).total_seconds())
        return f" The latest, of {group.task!r}, {age} ago: {group.error}"
    return ""
