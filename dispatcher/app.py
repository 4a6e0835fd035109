"""The app: declarations, a client, and the means to run them in this process."""

import functools
from collections.abc import Callable, Sequence
from datetime import tzinfo
from typing import Unpack

from dispatcher.arq.declarations import ArqMixin
from dispatcher.clock import Clock
from dispatcher.declare.agents import AgentsMixin
from dispatcher.declare.inbox import InboxMixin
from dispatcher.duty import run_together
from dispatcher.lifespan import Lifespan, to_lifespan
from dispatcher.model.board.providers import ProviderLike
from dispatcher.model.ledger import Prices, read_prices
from dispatcher.scheduler.idle import work_until_idle
from dispatcher.scheduler.scheduler import Scheduler
from dispatcher.scheduler.upkeep import upkeep
from dispatcher.settings import SettingOptions
from dispatcher.telemetry.metrics import METRICS_HOST, exposed
from dispatcher.worker.worker import DEFAULT_CONCURRENCY, Worker


class Dispatcher(AgentsMixin, ArqMixin, InboxMixin):
    """Building one does no I/O. It connects on first use, and `async with` closes it."""

    def __init__(
        self,
        url: str | None = None,
        *,
        namespace: str | None = None,
        timezone: str | tzinfo = "UTC",
        lifespan: Lifespan | None = None,
        context_provider: ProviderLike | None = None,
        model: object = None,
        prices: Prices | None = None,
        **settings: Unpack[SettingOptions],
    ) -> None:
        self._context_provider = context_provider
        self._model = model
        self._prices = read_prices(prices)
        super().__init__(url, namespace=namespace, timezone=timezone, **settings)
        self._lifespan = to_lifespan(lifespan, self)

    async def serve(
        self,
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        queues: Sequence[str] | None = None,
        retire_all: bool = False,
        metrics_port: int | None = None,
        metrics_host: str = METRICS_HOST,
    ) -> None:
        """Run a scheduler and a worker in this process. Cancel it to drain.

        `retire_all` allows a start that retires every schedule declared until now.
        """
        scheduler = self._scheduler(retire_all=retire_all)
        worker = self._worker(concurrency=concurrency, queues=queues, alone=False)
        with exposed(self, metrics_host, metrics_port, scheduler=scheduler, worker=worker):
            async with scheduler.opened():
                await run_together([scheduler.work(), worker.run()])

    async def run_until_idle(
        self, *, concurrency: int = DEFAULT_CONCURRENCY, queues: Sequence[str] | None = None
    ) -> None:
        """Like `serve`, but returns once nothing that this app can run is due or running."""
        self._compile()
        scheduler = self._scheduler(declaring=bool(self._schedules))
        worker = self._worker(concurrency=concurrency, queues=queues, alone=False)
        async with scheduler.opened():
            await work_until_idle(self._store, worker, scheduler)

    def _scheduler(self, *, declaring: bool = True, retire_all: bool = False) -> Scheduler:
        self._compile()
        declare = functools.partial(self._declare, retire_all=retire_all) if declaring else None
        return Scheduler(self._store, declare, self._chores())

    def _worker(
        self,
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        queues: Sequence[str] | None = None,
        alone: bool = True,
        clock: Clock | None = None,
        on_hang: Callable[[], None] | None = None,
    ) -> Worker:
        """A worker that is `alone` in its process does the upkeep whenever there is no leader."""
        self._compile()
        spare = upkeep(self._store, None, self._chores()) if alone else []
        return Worker(
            self._writer,
            self._tasks,
            lifespan=self._lifespan,
            duties=[*self._worker_duties(), *spare],
            concurrency=concurrency,
            queues=queues,
            clock=clock,
            on_hang=on_hang,
        )
