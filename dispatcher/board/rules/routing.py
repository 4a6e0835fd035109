"""What a reactive agent makes of new artifacts: runs to start, and artifacts to keep waiting."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from dispatcher.board.rules.artifacts import Entry, Position
from dispatcher.board.rules.gathering import MAX_TRIES, Gathered, Gatherer, Item
from dispatcher.board.rules.subscriptions import Matcher, Problem, Similarity, Subscription, raised

MAX_DEPTH = 100

_TOO_WIDE = (
    f"JoinSpec on= was tried on {MAX_TRIES:,} combinations with it, and there were more. It goes "
    "on waiting, and may have missed its partners. Join with by=, which has no such limit"
)
_position = attrgetter("position")


@dataclass
class Routed:
    """One step of routing. It is stored whole, together with the new read positions, or not."""

    groups: list[list[Entry]] = field(default_factory=list)
    hold: dict[str, Entry] = field(default_factory=dict)
    release: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    deadline: int | None = None


class Routing:
    """An agent's subscriptions with their half-filled batches and joins."""

    def __init__(
        self,
        agent: str,
        subscriptions: Sequence[Subscription],
        first_seen: Mapping[str, Position],
        similarity: Similarity | None = None,
    ) -> None:
        """`first_seen` is, by type, the board's head when the agent first consumed that type."""
        self._agent = agent
        self._is_abandoned = False
        starts = {
            (subscription, name): first_seen[name]
            for subscription in subscriptions
            if subscription.since == "now"
            for name in subscription.type_names
        }
        self._matcher = Matcher(subscriptions, similarity, starts)
        self._gatherers = {
            each: Gatherer(each.type_names, each.join, each.batch)
            for each in subscriptions
            if each.gathers
        }

    def abandon(self) -> None:
        """Cut short a `route` that is running in another thread. This is of no use afterwards."""
        self._is_abandoned = True

    def route(
        self, entries: Sequence[Entry], now: int | None, restored: Iterable[Entry] = ()
    ) -> Routed:
        """Take `entries`, which are in order. Give `now` only if no newer artifact exists.

        `restored` is what an earlier `Routing` left waiting, perhaps under other declarations.
        """
        routed, out = Routed(), Gathered()
        waiting = sorted(restored, key=_position)
        kept = self._offer(waiting, routed, out)
        for entry in waiting:
            if entry.id not in kept:
                routed.release.append(entry.id)
                reason = "it was waiting in a batch or join, and no longer matches any .consumes()"
                routed.problems.append(Problem("waiting_artifact_dropped", entry, reason))

        others = [entry for entry in entries if entry.producer != self._agent]
        routed.hold = self._offer(others, routed, out)
        if now is not None:
            for gatherer in self._gatherers.values():
                gatherer.expire(now, out)
        self._settle(out, routed)
        deadlines = [due for each in self._gatherers.values() if (due := each.deadline)]
        routed.deadline = min(deadlines, default=None)
        return routed

    def _offer(self, entries: Sequence[Entry], routed: Routed, out: Gathered) -> dict[str, Entry]:
        offered = {}
        for match in self._matcher.match(entries, routed.problems):
            entry = match.entry
            if entry.depth >= MAX_DEPTH:
                reason = f"it ends a chain of {entry.depth} reactive runs; look for a cycle"
                routed.problems.append(Problem("cascade_stopped", entry, reason))
                continue
            offered[entry.id] = entry
            if gatherer := self._gatherers.get(match.subscription):
                if self._is_abandoned:
                    break
                gatherer.offer(Item(entry, match.payload), out)
            else:
                out.groups.append([entry])
        return offered

    @staticmethod
    def _settle(out: Gathered, routed: Routed) -> None:
        routed.groups = out.groups
        lost = [
            *(Problem("join_expired", e, "no partner came in time") for e in out.expired),
            *(Problem("join_overflowed", e, "max_pending newer ones wait") for e in out.evicted),
            *(raised("JoinSpec by=", entry, error) for entry, error in out.unkeyed),
        ]
        routed.problems += lost
        routed.problems += [raised("JoinSpec on=", entry, error) for entry, error in out.raised]
        routed.problems += [Problem("predicate_failed", e, _TOO_WIDE) for e in out.cut_short]
        fired = [entry for group in out.groups for entry in group]
        for entry in fired + [problem.entry for problem in lost]:
            if routed.hold.pop(entry.id, None) is None:
                routed.release.append(entry.id)
