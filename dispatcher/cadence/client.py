"""Reading the token ledger."""

from datetime import datetime

from dispatcher.cadence import store
from dispatcher.cadence.feature import Cadences
from dispatcher.cadence.ledger import LedgerRow, Multipliers, Prices, read_prices, summarise
from dispatcher.model.durations import Duration, to_millis
from dispatcher.model.names import check_name
from dispatcher.model.options import read_instant
from dispatcher.model.times import has_date
from dispatcher.runtime import HasRuntime


class LedgerCalls(HasRuntime):
    async def ledger(
        self,
        schedule: str | None = None,
        *,
        since: datetime | Duration | None = None,
        prices: Prices | None = None,
    ) -> list[LedgerRow]:
        """Wakes, tokens and cost, by schedule and category of wake.

        `since` is a time, or a duration back from now. `prices` replaces the app's.
        """
        if schedule is not None:
            check_name(schedule, kind="schedule id")
        runtime = self._runtime
        by_model = read_prices(runtime.feature(Cadences).prices if prices is None else prices)
        if since is None:
            start = 0
        elif isinstance(since, datetime) or (isinstance(since, str) and has_date(since)):
            start = read_instant(since, "since", runtime.timezone)
        else:
            back = to_millis(since, name="since")
            start = await runtime.store.now() - back
        settings = runtime.settings
        return summarise(
            await store.read(runtime.store, schedule=schedule, since=start),
            Multipliers(settings.cache_read_multiplier, settings.cache_write_multiplier),
            by_model,
        )
