"""A run's header: all that is stored about it beside its arguments and its result."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, Self, TypedDict


class StoredWake(TypedDict):
    reason: str
    at: int
    run_id: NotRequired[str]


class Header:
    """The stored fields as attributes, with the value that each has when it is absent.

    Only scripts write headers. A feature names its own fields in a subclass, and reads them with
    `of`. Times are in milliseconds. docs/storage-format.md says what each field means.
    """

    task: str = "?"
    queue: str = ""
    priority: int = 0
    enqueued_at: int = 0
    due_at: int | None = None
    limit: str | None = None
    needs: str | None = None
    line: str | None = None
    key: str | None = None
    key_until: int | None = None
    parent: str | None = None
    meta: str = "{}"
    signature: str | None = None
    unfit: str | None = None
    shapes: str | None = None
    redact: Sequence[str] = ()
    budgets: Sequence[str] = ()
    hooked: bool = False
    no_admit: bool = False
    corrupt: bool = False

    # From its attempts
    attempts: int = 0
    failures: int = 0
    retrying: Literal["run", "step"] | None = None
    deaths: int = 0
    earlier_deaths: int = 0
    tried_among: int | None = None
    stalled: str | None = None
    holds: str | None = None
    at_most_once: bool = False
    claimed_once: bool = False
    cancel: str | None = None
    listeners: Sequence[str] = ()
    inputs: str | None = None

    # Of flow control
    expires: int | None = None
    expires_at: int | None = None
    debounce: int | None = None
    debounce_max: int | None = None
    debounce_until: int | None = None
    after: str | None = None
    ordered: bool = False
    order: str | None = None
    order_task: str | None = None
    turn: str | None = None

    # Of a schedule's run
    schedule: str | None = None
    role: Literal["slot", "own", "manual"] | None = None
    fire_time: int | None = None
    next_slot: int | None = None
    stale_at: int | None = None
    decided: bool = False
    catching_up: bool = False
    one_at_a_time: bool = False
    reason: str | None = None
    started: bool = False
    iteration: int | None = None
    brief: str = "{}"
    wakes: Sequence[StoredWake] = ()

    def __init__(self, fields: dict[str, Any]) -> None:
        # Nothing is copied or checked: a worker reads a header for every run.
        self.__dict__ = fields

    @classmethod
    def of(cls, header: "Header") -> Self:
        return cls(vars(header))

    @property
    def due(self) -> int:
        return self.due_at or self.enqueued_at
