"""Agents that watch this host through the blackboard: collect, alert, analyze and summarise."""

import os
import socket
from collections import Counter
from statistics import fmean

from pydantic import BaseModel

from dispatcher import AgentContext, Dispatcher
from handlers.host import HostSample, read_host

HIGH_PERCENT = float(os.environ.get("HIGH_USAGE_PERCENT", "90"))


class HostHealth(HostSample):
    host: str

    def strains(self) -> list[str]:
        high = {
            "load": 100 * self.load >= HIGH_PERCENT,
            "memory": self.memory_percent >= HIGH_PERCENT,
            "disk": self.disk_percent >= HIGH_PERCENT,
        }
        return [resource for resource, is_high in high.items() if is_high]


class UsageAlert(BaseModel):
    host: str
    resources: list[str]


class LogEntry(BaseModel):
    level: str
    message: str = ""


class ErrorReport(BaseModel):
    count: int
    most_common: dict[str, int]


class DailySummary(BaseModel):
    samples: int
    mean_load: float | None
    peak_memory_percent: float | None
    alerts: dict[str, int]
    """By resource."""


def register(app: Dispatcher) -> None:
    app.retain(HostHealth, age="2d")

    (
        app.agent("health_collector", retries=0, timeout="10s")
        .description("Publishes this host's load, memory and disk")
        .schedule(every="5s", missed_run_policy="skip", grace="5s")
        .publishes(HostHealth)
        .handler(collect_health)
    )
    (
        app.agent("usage_alert")
        .description("Raises an alert, and logs an error, when a resource is nearly used up")
        .consumes(HostHealth, where=HostHealth.strains, since="now")
        .publishes(UsageAlert)
        .publishes(LogEntry)
        .handler(raise_alert)
    )
    (
        app.agent("error_analyzer")
        .description("Summarises the errors that were logged since its last run")
        .schedule(every="10s")
        .consumes(LogEntry, where=lambda entry: entry.level == "ERROR", since="last_run")
        .publishes(ErrorReport)
        .handler(analyze_errors)
    )
    (
        app.agent("daily_summary")
        .description("Summarises the last day's health and alerts")
        .schedule(every="24h", after="15s")
        .consumes(HostHealth, UsageAlert, within="24h")
        .publishes(DailySummary)
        .handler(summarise_day)
    )


def collect_health(ctx: AgentContext) -> HostHealth:
    health = HostHealth(host=socket.gethostname(), **read_host().model_dump())
    ctx.log.info("health collected", extra=health.model_dump())
    return health


async def raise_alert(ctx: AgentContext) -> list[UsageAlert | LogEntry]:
    health: HostHealth = ctx.artifacts[0]
    alert = UsageAlert(host=health.host, resources=health.strains())
    message = f"high {' and '.join(alert.resources)} on {alert.host}"
    ctx.log.warning(message)
    return [alert, LogEntry(level="ERROR", message=message)]


async def analyze_errors(ctx: AgentContext) -> ErrorReport | None:
    messages = Counter(entry.message for entry in ctx.get_artifacts(LogEntry))
    if not messages:
        return None
    ctx.log.info("errors analyzed", extra={"errors": messages.total()})
    return ErrorReport(count=messages.total(), most_common=dict(messages.most_common(5)))


def summarise_day(ctx: AgentContext) -> DailySummary:
    samples = list(ctx.iter_artifacts(HostHealth))
    alerts = Counter(name for alert in ctx.iter_artifacts(UsageAlert) for name in alert.resources)
    ctx.log.info("day summarised", extra={"samples": len(samples)})
    return DailySummary(
        samples=len(samples),
        mean_load=round(fmean(each.load for each in samples), 2) if samples else None,
        peak_memory_percent=max((each.memory_percent for each in samples), default=None),
        alerts=alerts,
    )
