"""Tests an app without a server, on a virtual clock."""

from dispatcher.testing.blocking import BlockingHarness
from dispatcher.testing.harness import Harness

__all__ = ["BlockingHarness", "Harness"]
