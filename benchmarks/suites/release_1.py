"""This checkout beside release 1: no-op runs, and artifacts through an agent."""

from benchmarks.app import APP, fill
from benchmarks.bench import Bench
from benchmarks.suites import board_flow
from benchmarks.trial import CONCURRENCY, Trial
from scripts.install_release import install
from tests.support.programs import RELEASE_1

NOW, THEN = "This checkout", "Release 1"


def _rate(subject: str, jobs: int, *, through_agent: bool) -> float:
    with Trial(jobs) as trial:
        app = f"{board_flow.__name__}:app" if through_agent else APP
        if through_agent:
            trial.call(board_flow.publish, jobs, True)
        else:
            trial.call(fill, jobs)
        if subject == NOW:
            trial.worker(app)
        else:
            program = str(RELEASE_1 / "bin" / "dispatcher")
            flags = "--concurrency", str(CONCURRENCY)
            trial.start(program, "worker", app, *flags, piped=False, PYTHONPATH=str(RELEASE_1))
        trial.wait_for_jobs()
        return trial.tally.rate(skip=CONCURRENCY)


def run(bench: Bench) -> None:
    install()
    jobs = bench.size(100_000, least=1_000)
    drain = bench.figure("Drain of no-ops", "runs/s")
    flow = bench.figure("Agent that also publishes", "runs/s")
    for round in bench.rounds():
        for subject in (NOW, THEN) if round % 2 else (THEN, NOW):
            drain.add(subject, _rate(subject, jobs, through_agent=False))
            flow.add(subject, _rate(subject, jobs // 2, through_agent=True))
    bench.target("Drain of no-ops, to release 1", drain.ratio(NOW, THEN), "at least", 0.95)
    bench.target("Flow through an agent, to release 1", flow.ratio(NOW, THEN), "at least", 0.85)
