"""Raised in place of a context that would be cut short."""

from dispatcher.errors import DispatcherError


class TooManyArtifacts(DispatcherError):
    """More artifacts match than one read returns."""

    def __init__(self, type_names: str, most: int) -> None:
        super().__init__(type_names, most)

    def __str__(self) -> str:
        return (
            f"More than {self.args[1]:,} artifacts of {self.args[0]} match. Narrow them with "
            ".consumes(within=...) or get_artifacts(since=..., limit=...), or go through them all "
            "with iter_artifacts."
        )


class WindowTrimmed(DispatcherError):
    """Retention has removed artifacts that a `within` window should hold."""
