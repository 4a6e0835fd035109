from tests.operations.conftest import command
from tests.release.conftest import old, old_client

__all__ = ["command", "old", "old_client"]
