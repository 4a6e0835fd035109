"""What each page of the dashboard takes to fetch, in a small namespace and in a large one."""

import statistics
import sys
import time
import urllib.request

from benchmarks.app import APP, fill
from benchmarks.bench import Bench
from benchmarks.suites.idle_schedules import put_schedules
from benchmarks.trial import Trial, free_port

_FETCHES = 9
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_API = "dashboard/api"
# What a refresh asks for, after the status.
_PAGES = {
    "Overview": [
        f"{_API}/activity?seconds=300",
        "v1/health",
        "v1/audit?limit=300",
    ],
    "Queues": [f"{_API}/tasks"],
    "Schedules": [f"{_API}/schedules"],
    "One schedule": [f"{_API}/schedule?id=user-0"],
    "Waiting runs": [f"{_API}/runs?status=waiting"],
    "Succeeded runs": [f"{_API}/runs?status=succeeded"],
    "A search that finds nothing": [f"{_API}/runs?status=waiting&schedule=nobody"],
    "Cadence": [f"{_API}/loops", f"{_API}/budgets", "v1/ledger?since=24h"],
}


def _fetch_millis(port: int, paths: list[str]) -> float:
    began = time.perf_counter()
    for path in ["v1/status", *paths]:
        with _DIRECT.open(f"http://127.0.0.1:{port}/{path}", timeout=30) as response:
            response.read()
    return (time.perf_counter() - began) * 1000


def _serve(trial: Trial, schedules: int, runs: int) -> int:
    """A tenth of the runs have succeeded, and the rest wait. Returns the dashboard's port."""
    port = free_port()
    web = trial.start(sys.executable, "-m", "dispatcher", "web", "--port", str(port), name="web")
    scheduler = trial.scheduler()
    trial.call(put_schedules, schedules)
    scheduler.stop()
    trial.call(fill, runs // 10)
    worker = trial.worker(APP)
    trial.wait_for_jobs()
    worker.stop()
    trial.call(fill, runs - runs // 10)
    trial.wait_until(lambda: "web_listening" in web.log.read_text(), "the dashboard")
    return port


def run(bench: Bench) -> None:
    sizes = (100, 1_000), (bench.size(100_000, least=200), bench.size(1_000_000, least=2_000))
    figures = [bench.figure(f"{s:,} schedules, {r:,} runs", "ms") for s, r in sizes]
    with Trial(sizes[0][1] // 10) as small, Trial(sizes[1][1] // 10) as large:
        ports = _serve(small, *sizes[0]), _serve(large, *sizes[1])
        for _ in bench.rounds():
            for page, paths in _PAGES.items():
                pairs = [[_fetch_millis(port, paths) for port in ports] for _ in range(_FETCHES)]
                for figure, times in zip(figures, zip(*pairs, strict=True), strict=True):
                    figure.add(page, statistics.median(times))
