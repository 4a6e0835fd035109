import psutil
import pytest

from dispatcher import Client
from tests.handlers.unruly import APP
from tests.support.waiting import eventually


class Unruly:
    """Starts real workers of the app in unruly.py, and reads what its handlers have noted."""

    def __init__(self, processes, client, folder):
        self.client, self.enqueue = client, client.enqueue
        self.folder, self._processes = folder, processes

    def start(self, *flags, children=False, **settings):
        env = {f"DISPATCHER_{name.upper()}": value for name, value in settings.items()}
        env |= {"UNRULY_FOLDER": self.folder, "UNRULY_PROCESSES": children or None}
        return self._processes.start("worker", APP, *flags, env=env)

    async def worker(self, *flags, **options):
        worker = self.start(*flags, **options)
        await worker.logged("worker_started")
        return worker

    def open(self, gate="gate"):
        (self.folder / gate).touch()

    def noted(self, what):
        path = self.folder / what
        return [int(pid) for pid in path.read_text().split()] if path.exists() else []

    async def saw(self, what, count=1):
        await eventually(lambda: len(self.noted(what)) >= count, what=f"{count} of {what}")
        return self.noted(what)

    async def deaths(self):
        return (await self.client.status()).counters.get("lease_lost", 0)

    @staticmethod
    async def ended(pids):
        def is_alive(pid):
            try:
                return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return False

        await eventually(lambda: not any(map(is_alive, pids)), what=f"the end of {pids}")


@pytest.fixture
async def unruly(processes, redis_url, namespace, tmp_path):
    async with Client(redis_url, namespace=namespace) as client:
        yield Unruly(processes, client, tmp_path)
