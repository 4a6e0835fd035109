from tests.cadence.conftest import harness

__all__ = ["harness"]
