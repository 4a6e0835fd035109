"""The agents that this repository deploys."""

import socket

from handlers import monitoring
from handlers.host import HostSample
from handlers.monitoring import DailySummary, ErrorReport, HostHealth, LogEntry, UsageAlert


async def test_the_collector_reads_this_host(app):
    monitoring.register(app)
    await app.run_until_idle()
    health = (await app.get_artifacts(HostHealth))[0]
    assert health.host == socket.gethostname()
    assert 0 < health.memory_percent < 100


async def test_high_usage_is_alerted_analyzed_and_summarised(app, harness, monkeypatch):
    memory = iter([50, 95, 60])
    monkeypatch.setattr(
        monitoring,
        "read_host",
        lambda: HostSample(load=0.5, memory_percent=next(memory, 40), disk_percent=1),
    )
    monitoring.register(app)
    async with harness(app) as clock:
        await app.publish_many([LogEntry(level="INFO"), LogEntry(level="ERROR", message="no db")])
        await clock.advance("10s")
        await app.schedules.pause("health_collector")
        await app.schedules.pause("error_analyzer")
        await clock.advance("5s")

        host = socket.gethostname()
        assert await app.get_artifacts(UsageAlert) == [UsageAlert(host=host, resources=["memory"])]
        reports = [report.most_common for report in await app.get_artifacts(ErrorReport)]
        assert reports == [{"no db": 1}, {f"high memory on {host}": 1}]
        assert await app.get_artifacts(DailySummary) == [
            DailySummary(samples=3, mean_load=0.5, peak_memory_percent=95, alerts={"memory": 1})
        ]
