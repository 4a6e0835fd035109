"""Explains an agent that has no schedule."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from dispatcher.board.rules.records import AgentInfo, TypeInfo
from dispatcher.cli.why.narrator import Event, Narrator
from dispatcher.model.records import RunInfo

_SHOWN = 3


def heading(agent: AgentInfo) -> str:
    inputs = [
        " and ".join(each.types) + (f" ({each.conditions})" if each.conditions else "")
        for each in agent.consumes
    ]
    if not inputs:
        return f"{agent.name} has no schedule and consumes nothing: it runs only when enqueued."
    return f"{agent.name} has no schedule. It runs on new artifacts: {', or '.join(inputs)}."


def last_run(run: RunInfo | None, moment: datetime | None, words: Narrator) -> Iterator[str]:
    by_then = f" by {words.time(moment)}" if moment else ""
    if run is None:
        yield f"No run of it{by_then} is on record. Finished runs are trimmed after a while."
    else:
        yield f"Its last run{by_then} was triggered at {words.relative(run.enqueued_at)}."
        yield words.outcome(run)


def reports(events: Sequence[Event], words: Narrator) -> Iterator[str]:
    """What the audit says went wrong with its inputs."""
    for event in events[-_SHOWN:]:
        rest = {
            name: event[name] for name in event if name not in ("ts", "event", "agent", "level")
        }
        details = ", ".join(f"{name}: {value}" for name, value in rest.items())
        yield f"At {words.time(event['ts'])}: {event['event'].replace('_', ' ')} ({details})."


def outlook(agent: AgentInfo, types: Sequence[TypeInfo], words: Narrator) -> Iterator[str]:
    latest = {each.name: each.last_published_at for each in types}
    for name in dict.fromkeys(name for each in agent.consumes for name in each.types):
        if published_at := latest.get(name):
            yield f"The newest {name} was published at {words.relative(published_at)}."
        else:
            yield f"No {name} has been published."
    if agent.waiting:
        yield f"Artifacts waiting for their batch to fill, or for a partner: {agent.waiting:,}."
    if agent.unread:
        yield f"Artifacts that no worker has yet looked at for it: {agent.unread:,}."
    elif agent.consumes:
        yield "It has looked at every artifact so far, and runs next when a new one matches."
    yield from words.obstacles(agent.name)
