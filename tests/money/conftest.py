from tests.cadence.conftest import harness
from tests.release.conftest import old, old_client

__all__ = ["harness", "old", "old_client"]
