import json

import pytest

from chaos.history import History
from dispatcher import Client
from tests.faults.sample import APP
from tests.support.waiting import eventually

LEASE = 2.0


class Fleet:
    """Starts processes of the sample app, and reads what their handlers journal."""

    lease = LEASE

    def __init__(self, processes, client, folder):
        self.client = client
        self.gate = folder / "gate"
        self._processes, self._folder, self._history = processes, folder, History()
        processes.env |= {"DISPATCHER_LEASE": LEASE, "DISPATCHER_LEADER_LEASE": LEASE}

    def start(self, *command, url=None, skew=0, schedules=None, **settings):
        env = {f"DISPATCHER_{name.upper()}": value for name, value in settings.items()}
        env["CHAOS_JOURNAL"] = self._folder / f"{len(self._processes.started)}.journal"
        env["SAMPLE_SCHEDULES"] = json.dumps(schedules or {})
        if url:
            env["DISPATCHER_URL"] = url
        return self._processes.python("-m", "chaos.launch", skew, "dispatcher", *command, env=env)

    async def worker(self, *flags, **options):
        process = self.start("worker", APP, *flags, **options)
        await process.logged("worker_started")
        return process

    async def scheduler(self, schedules=None, *, leads=False, **options):
        process = self.start("scheduler", APP, schedules=schedules, **options)
        await process.logged("leading" if leads else "scheduler_started")
        return process

    def events(self, kind="start", **fields):
        self._history.read(self._folder)
        found = [x for x in self._history[kind] if fields.items() <= x.items()]
        return sorted(found, key=lambda event: event["at"])

    async def saw(self, count=1, kind="start", **fields):
        """Wait for `count` such events, and return all that there are."""
        what = f"{count} of {kind} {fields}"
        await eventually(lambda: len(self.events(kind, **fields)) >= count, what=what)
        return self.events(kind, **fields)

    async def counter(self, name):
        return (await self.client.status()).counters.get(name, 0)

    async def idle(self):
        async def unfinished():
            runs = (await self.client.status()).runs
            assert runs["waiting"] == runs["running"] == 0
            return True

        await eventually(unfinished)


@pytest.fixture
async def fleet(processes, redis_url, namespace, tmp_path):
    async with Client(redis_url, namespace=namespace) as client:
        yield Fleet(processes, client, tmp_path)


@pytest.fixture
def sample(make_app):
    """The sample app's tasks, for enqueueing from the test."""
    from tests.faults import sample

    app = make_app()
    for task in (sample.work, sample.parent, sample.child):
        setattr(app, task.name, app.task(task.handler))
    return app
