"""What steps and waits raise."""

from dispatcher.errors import DispatcherError


class StepFailed(DispatcherError):
    """Stands in for a step's final error, where that cannot be rebuilt from JSON."""

    def __init__(self, step: str, error: str) -> None:
        super().__init__(step, error)
        self.step = step
        self.error = error

    def __str__(self) -> str:
        return f"Step {self.step!r} failed: {self.error}"


class Suspended(BaseException):
    """Unwinds a handler whose run is leaving its worker. Catching it changes nothing."""
