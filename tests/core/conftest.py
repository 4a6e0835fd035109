from tests.release.conftest import old, old_client

__all__ = ["old", "old_client"]
