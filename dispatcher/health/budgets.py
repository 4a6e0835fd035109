"""Judges budgets: those that are spent, and those that cannot count every call."""

from dispatcher.health.findings import Finding, Verdict, some, span
from dispatcher.model.records import Status
from dispatcher.money.budgets import BudgetInfo


def examine_budgets(found: list[BudgetInfo], status: Status) -> list[Finding]:
    findings = []
    if spent := [
        f"{each.owner} ({each.budget.describe()}; {each.waiting:,} waiting, for another "
        f"{span((each.spent_until - status.now).total_seconds())})"
        for each in found
        if each.spent_until
    ]:
        mend = "`dispatcher ledger` shows what spent it. To go on sooner, raise it."
        detail = f"Budgets are spent: {some(spent)}."
        findings.append(Finding("budgets", Verdict.WARNING, detail, mend, "cadence"))
    if blind := [
        f"{each.owner} ({each.uncounted_calls:,})" for each in found if each.uncounted_calls
    ]:
        detail = f"Model calls without usage or a price count against no budget: {some(blind)}."
        mend = "See `dispatcher ledger`. Price each model, and ask for usage when streaming."
        findings.append(Finding("budgets", Verdict.WARNING, detail, mend, "cadence"))
    if found and not findings:
        findings.append(Finding("budgets", Verdict.OK, "No budget is spent."))
    return findings
