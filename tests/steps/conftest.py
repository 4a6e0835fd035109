import pytest

from dispatcher.runtime import runtime_of

_OF_WAITS = "waits", "wait_sweeps", "wait_work", "awaiting", "awaited", "joiners"


@pytest.fixture
def leftovers(app, redis):
    """The names of the app's keys that only open waits should have, or of `names`."""

    def find(*names):
        prefix = runtime_of(app).store.key("")
        found = (key.decode().removeprefix(prefix) for key in redis.scan_iter(f"{prefix}*", 1000))
        return sorted(key for key in found if key.partition(":")[0] in (names or _OF_WAITS))

    return find
