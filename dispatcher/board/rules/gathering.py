"""Batches and joins: which artifacts wait for others, and when they stop waiting.

Time here is the time of publishing, so a backlog is grouped exactly as it would have been live.
Offering the waiting items again, in order, rebuilds the same state; that is all a restart needs.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any, NamedTuple

from pydantic import BaseModel

from dispatcher.board.rules.artifacts import Entry, Position
from dispatcher.board.rules.checks import check_count, check_plain_function
from dispatcher.model.durations import Duration, positive_millis

MAX_BATCH = 100_000
# A batch becomes the arguments of one run, which Redis must take in one piece.
_MAX_BATCH_BYTES = 64 * 1024 * 1024
_MAX_PENDING_BY_KEY = 100_000
# Lower, because each arrival is tried against every waiting item.
_MAX_PENDING_BY_PREDICATE = 10_000
MAX_TRIES = 100_000
"""Of a predicate for one arrival. With three types or more, the combinations multiply."""


def _millis(timeout: Duration | None) -> int | None:
    return None if timeout is None else positive_millis(timeout, name="timeout")


@dataclass(frozen=True)
class BatchSpec:
    """Start one run for `size` items, or `timeout` after the first, whichever comes first."""

    size: int | None = None
    timeout: Duration | None = None

    def __post_init__(self) -> None:
        if self.size is None and self.timeout is None:
            raise ValueError("BatchSpec needs a size, a timeout, or both")
        if self.size is not None:
            check_count(self.size, "BatchSpec size", MAX_BATCH)
        _millis(self.timeout)


@dataclass(frozen=True, kw_only=True)
class JoinSpec:
    """Start one run for artifacts that belong together, one of each consumed type.

    `on` is a predicate over the payloads, in the order of the types. `by` is a function from a
    payload to its key, or the name of a field. An artifact waits for `timeout`, and at most
    `max_pending` of each type wait at once.
    """

    on: Callable[..., object] | None = None
    by: Callable[[Any], Hashable] | str | None = None
    timeout: Duration | None = None
    max_pending: int | None = None

    def __post_init__(self) -> None:
        if (self.on is None) == (self.by is None):
            raise ValueError("Exactly one of on= (a predicate) and by= (a key) makes a JoinSpec")
        if self.on is not None and not callable(self.on):
            raise ValueError(f"JoinSpec on= takes a function, got {self.on!r}; did you mean by=?")
        if self.by is not None and not (callable(self.by) or isinstance(self.by, str)):
            raise ValueError(f"JoinSpec by= takes a function or a field name, got {self.by!r}")
        if callable(function := self.on or self.by):
            check_plain_function(function, "A JoinSpec's function")
        _millis(self.timeout)
        if self.max_pending is not None:
            check_count(self.max_pending, "JoinSpec max_pending")


class Item(NamedTuple):
    entry: Entry
    payload: BaseModel


@dataclass
class Gathered:
    """What came of offering items and letting time pass."""

    groups: list[list[Entry]] = field(default_factory=list)
    """Each starts one run."""
    expired: list[Entry] = field(default_factory=list)
    evicted: list[Entry] = field(default_factory=list)
    """Pushed out by `max_pending`."""
    unkeyed: list[tuple[Entry, Exception]] = field(default_factory=list)
    """`by` raised, so these can never be joined."""
    raised: list[tuple[Entry, Exception]] = field(default_factory=list)
    """`on` raised for some partner. The item was still tried with the others."""
    cut_short: list[Entry] = field(default_factory=list)
    """Not tried with every combination of partners."""


class Join:
    """Waits for one item of each type. Without a spec any will do, first in, first out."""

    def __init__(self, type_names: Sequence[str], spec: JoinSpec | None) -> None:
        self._slots = tuple(type_names)
        self._needed = Counter(type_names)
        self._on = spec.on if spec else None
        self._by = spec.by if spec else None
        self._timeout = _millis(spec.timeout) if spec else None
        default_bound = _MAX_PENDING_BY_PREDICATE if self._on else _MAX_PENDING_BY_KEY
        self._bound = (spec and spec.max_pending) or default_bound
        # Both are oldest first: the items of each type and key, and the keys of each type's items.
        self._lanes: dict[tuple[str, Hashable], OrderedDict[Position, Item]] = {}
        self._keys: dict[str, OrderedDict[Position, Hashable]] = {
            name: OrderedDict() for name in self._needed
        }

    def offer(self, item: Item, out: Gathered) -> list[Entry] | None:
        """The group that `item` completes, in the order of the types, if it completes one."""
        name, position = item.entry.type_name, item.entry.position
        try:
            key = self._key(item)
            hash(key)
        except Exception as error:
            out.unkeyed.append((item.entry, error))
            return None
        self._lanes.setdefault((name, key), OrderedDict())[position] = item
        self._keys[name][position] = key
        group = self._by_predicate(item, self._on, out) if self._on else self._oldest(key)
        if group:
            return [self._take(entry.type_name, entry.position) for entry, _ in group]
        if len(self._keys[name]) > self._bound:
            out.evicted.append(self._take(name, next(iter(self._keys[name]))))
        return None

    def expire(self, now: int, out: Gathered) -> None:
        if self._timeout is None:
            return
        for name, waiting in self._keys.items():
            while waiting and (oldest := next(iter(waiting))).ms + self._timeout <= now:
                out.expired.append(self._take(name, oldest))

    @property
    def deadline(self) -> int | None:
        oldest = [next(iter(waiting)).ms for waiting in self._keys.values() if waiting]
        return min(oldest) + self._timeout if oldest and self._timeout else None

    def _key(self, item: Item) -> Hashable:
        if self._by is None:
            return None
        if callable(self._by):
            return self._by(item.payload)
        if self._by == "correlation_id" and not hasattr(item.payload, self._by):
            return item.entry.correlation_id
        key: Hashable = getattr(item.payload, self._by)
        return key

    def _lane(self, name: str, key: Hashable) -> Iterator[Item]:
        return iter(self._lanes.get((name, key), {}).values())

    def _oldest(self, key: Hashable) -> Sequence[Item] | None:
        lanes = {name: self._lane(name, key) for name in self._needed}
        group = [item for name in self._slots for item in islice(lanes[name], 1)]
        return group if len(group) == len(self._slots) else None

    def _by_predicate(
        self, item: Item, on: Callable[..., object], out: Gathered
    ) -> Sequence[Item] | None:
        own = max(at for at, name in enumerate(self._slots) if name == item.entry.type_name)
        choices = [
            [item] if at == own else self._lane(name, None) for at, name in enumerate(self._slots)
        ]
        repeats = len(self._needed) < len(self._slots)
        reported = False
        combinations = product(*choices)
        for group in islice(combinations, max(MAX_TRIES, self._bound)):
            if repeats and len({member.entry.position for member in group}) < len(group):
                continue
            try:
                if on(*[member.payload for member in group]):
                    return group
            except Exception as error:
                if not reported:
                    partners = [other.entry.id for other in group if other is not item]
                    error.add_note(f"with {', '.join(partners)}")
                    out.raised.append((item.entry, error))
                    reported = True
        if next(combinations, None):
            out.cut_short.append(item.entry)
        return None

    def _take(self, name: str, position: Position) -> Entry:
        lane = (name, self._keys[name].pop(position))
        item = self._lanes[lane].pop(position)
        if not self._lanes[lane]:
            del self._lanes[lane]
        return item.entry


class Batch:
    """Collects groups (single artifacts, or what a join made) until it is full or old enough."""

    def __init__(self, spec: BatchSpec) -> None:
        self._size = spec.size or MAX_BATCH
        self._timeout = _millis(spec.timeout)
        self._entries: list[Entry] = []
        self._groups = self._bytes = 0
        self.deadline: int | None = None

    def offer(self, group: list[Entry], now: int, out: Gathered) -> None:
        if not self._groups and self._timeout is not None:
            self.deadline = now + self._timeout
        self._entries += group
        self._groups += 1
        self._bytes += sum(len(entry.payload) for entry in group)
        if self._groups >= self._size or self._bytes >= _MAX_BATCH_BYTES:
            self._fire(out)

    def expire(self, now: int, out: Gathered) -> None:
        if self.deadline is not None and self.deadline <= now:
            self._fire(out)

    def _fire(self, out: Gathered) -> None:
        out.groups.append(self._entries)
        self._entries, self._groups, self._bytes, self.deadline = [], 0, 0, None


class Gatherer:
    """Turns the items that match one `.consumes()` into runs."""

    def __init__(
        self, type_names: Sequence[str], join: JoinSpec | None, batch: BatchSpec | None
    ) -> None:
        self._join = Join(type_names, join) if len(type_names) > 1 else None
        self._batch = Batch(batch) if batch else None
        self._stages = [stage for stage in (self._join, self._batch) if stage]

    def offer(self, item: Item, out: Gathered) -> None:
        """Items must come in the order of their positions."""
        published = item.entry.position.ms
        self.expire(published, out)
        group = self._join.offer(item, out) if self._join else [item.entry]
        if group and self._batch:
            self._batch.offer(group, published, out)
        elif group:
            out.groups.append(group)

    def expire(self, now: int, out: Gathered) -> None:
        """Only once everything published before `now` has been offered."""
        for stage in self._stages:
            stage.expire(now, out)

    @property
    def deadline(self) -> int | None:
        return min((due for stage in self._stages if (due := stage.deadline)), default=None)
