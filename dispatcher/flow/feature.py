"""Keeps a task's flow control out of a fleet that would get it wrong."""

from dispatcher.runtime import Feature
from dispatcher.store.fleet import require_ability


class Flow(Feature):
    async def declare(self, *, restoring: bool) -> None:
        if not restoring:
            await self.check_fleet()

    async def check_fleet(self) -> None:
        for name, task in self.runtime.tasks.items():
            options = {"fair": task.fair, "ordered": task.ordered, "expires": task.expires_ms}
            for option in filter(options.get, options):
                what = f"The option {option} of the task {name!r}"
                await require_ability(self.runtime.store, "flow", what)
