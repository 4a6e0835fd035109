"""What metrics cost: a worker's drain rate, and a scrape beside a long queue."""

import statistics
import time
import urllib.request

from benchmarks.app import APP, fill
from benchmarks.bench import Bench
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import CONCURRENCY, Trial, free_port

ROUNDS = 2
_SCRAPES = 50
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _scrape(port: int) -> str:
    with _DIRECT.open(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
        return str(response.read().decode())


def _shows(port: int, metric: str, value: int) -> bool:
    try:
        lines = _scrape(port).splitlines()
    except OSError:  # not listening yet
        return False
    return any(line.startswith(metric) and float(line.split()[-1]) == value for line in lines)


def _drain_rate(jobs: int, *, measured: bool) -> float:
    port = free_port()
    with Trial(jobs) as trial:
        trial.call(fill, jobs)
        trial.worker(APP, *(["--metrics-port", str(port)] if measured else []))
        trial.wait_for_jobs()
        if measured:
            counted = "dispatcher_run_attempts_total"
            trial.wait_until(lambda: _shows(port, counted, jobs), "every run to be counted")
        return trial.tally.rate(skip=CONCURRENCY)


def _lead(trial: Trial, waiting: int) -> int:
    """Fill the queue, and return the port of a leader that reports all of it."""
    port = free_port()
    trial.call(fill, waiting)
    trial.scheduler(APP, "--metrics-port", str(port))
    trial.wait_until(lambda: _shows(port, "dispatcher_queue_due_runs", waiting), "a leader")
    return port


def _scrape_millis(port: int) -> float:
    began = time.perf_counter()
    if "dispatcher_queue_due_runs{" not in _scrape(port):
        raise BenchmarkFailed("a scrape left out the queue")
    return (time.perf_counter() - began) * 1000


def run(bench: Bench) -> None:
    jobs = bench.size(100_000, least=2_000)
    rate = bench.figure("Drain of no-ops", "runs/s")
    for _ in bench.rounds():
        # The difference is small, so neither may always go first.
        for measured in (False, True, True, False):
            subject = "with metrics" if measured else "without metrics"
            rate.add(subject, _drain_rate(jobs, measured=measured))
    kept = rate.ratio("with metrics", "without metrics")
    bench.target("Drain with metrics, to without", kept, "at least", 0.9)

    few, many = 1_000, bench.size(1_000_000, least=20_000)
    short, long = f"{few:,} waiting", f"{many:,} waiting"
    scrape = bench.figure("Scrape of the fleet", "ms")
    with Trial(few) as shallow, Trial(many) as deep:
        ports = {short: _lead(shallow, few), long: _lead(deep, many)}
        for _ in bench.rounds():
            pairs = [[_scrape_millis(port) for port in ports.values()] for _ in range(_SCRAPES)]
            for subject, times in zip(ports, zip(*pairs, strict=True), strict=True):
                scrape.add(subject, statistics.median(times))
    bench.target(f"Scrape with {long}, to {short}", scrape.ratio(long, short), "at most", 2)
