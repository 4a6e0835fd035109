"""What this release is, as its processes tell the rest of the fleet."""

VERSION = "0.2.0"

ABILITIES: tuple[str, ...] = (
    "economical",
    "flow",
    "budgets",
    "lines",
    "on_failure",
    "reminders",
    "steps",
    "versions",
    "watches",
)
"""What its workers and schedulers can do that release 0.1 cannot. A run whose header `needs`
something else is left for a later release."""
