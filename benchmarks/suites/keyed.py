"""What a dedup key, or a limit by key, adds to the Redis CPU of a run."""

from benchmarks.bench import Bench
from benchmarks.tally import mark
from benchmarks.trial import Trial
from dispatcher import Context, Dispatcher

PLAIN, KEY, LIMIT = "A plain run", "A run with a dedup key", "A run with a keyed limit"
_TENANTS = 100

app = Dispatcher()


@app.task
async def noop(ctx: Context, index: int, tenant: int) -> int:
    return mark(index)


@app.task(max_concurrency=8, concurrency_key="tenant")
async def limited(ctx: Context, index: int, tenant: int) -> int:
    return mark(index)


async def fill(jobs: int, kind: str) -> None:
    """One call at a time, so that no enqueue shares its cost with another."""
    async with app:
        for index in range(jobs):
            task = limited if kind == LIMIT else noop
            if kind == KEY:
                task = task.options(key=f"order-{index}")
            await task.enqueue(index, index % _TENANTS)


def _cost(jobs: int, kind: str) -> tuple[float, float]:
    """Microseconds a run: of its whole life, and of the drain alone."""
    with Trial(jobs) as trial:
        empty = trial.redis_cpu()
        trial.call(fill, jobs, kind)
        filled = trial.redis_cpu()
        trial.worker(f"{__name__}:app")
        trial.wait_for_jobs()
        drained = trial.redis_cpu()
    return (drained - empty) / jobs * 1e6, (drained - filled) / jobs * 1e6


def run(bench: Bench) -> None:
    jobs = bench.size(10_000, least=500)
    life = bench.figure("Redis CPU, enqueue and drain", "µs a run")
    drain = bench.figure("Redis CPU, drain alone", "µs a run")
    for _ in bench.rounds():
        for kind in PLAIN, KEY, LIMIT:
            for figure, value in zip((life, drain), _cost(jobs, kind), strict=True):
                figure.add(kind, value)
    for kind in KEY, LIMIT:
        what = f"Redis CPU to enqueue and drain {kind.lower()}, to a plain run"
        bench.target(what, life.ratio(kind, PLAIN), "at most", 1.5)
