"""The board as operators see it, and the declarations and trimming that the scheduler does."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

import orjson

from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.board.rules.artifacts import Position
from dispatcher.board.rules.records import (
    AgentInfo,
    BoardInfo,
    ConsumerInfo,
    InputInfo,
    Retention,
    TypeInfo,
)
from dispatcher.model.times import to_datetime
from dispatcher.store.core import Store


async def read(store: Store) -> BoardInfo:
    answer, summaries = await store.call("board/overview")
    types = [_describe_type(stored, answer["now"]) for stored in answer["types"]]
    consumers = [consumer for each in types for consumer in each.consumers]
    agents = [
        AgentInfo(
            **summary | {"consumes": [InputInfo(**each) for each in summary["consumes"]]},
            unread=sum(each.unread for each in consumers if each.agent == summary["name"]),
            waiting=dict(answer["waiting"]).get(summary["name"], 0),
        )
        for summary in map(orjson.loads, summaries)
    ]
    return BoardInfo(
        sorted(types, key=lambda each: each.name), sorted(agents, key=lambda each: each.name)
    )


async def declare(
    store: Store,
    agents: Collection[AgentDefinition],
    retention: Mapping[str, Retention],
    *,
    restoring: bool = False,
) -> None:
    request = {
        "agents": [
            {"name": agent.name, "summary": orjson.dumps(agent.summary()).decode()}
            for agent in agents
        ],
        "reading": [
            {"name": each.name, "readers": readers(each)}
            for agent in agents
            for each in filter(None, (agent, agent.waker))
        ],
        "retention": {name: asdict(kept) for name, kept in retention.items()},
        "restoring": restoring,
    }
    await store.call("board/declare", request, once=True, patience=0)


async def trim(store: Store, *, if_declared: bool) -> tuple[bool, bool]:
    """Whether there is more to trim, and whether any app's declarations are stored."""
    request = {
        "default": asdict(Retention()),
        "retired": store.settings.retired_retention,
        "if_declared": if_declared,
    }
    answer = (await store.call("board/trim", request, patience=0)).answer
    return answer["more"], answer["declared"]


def readers(agent: AgentDefinition) -> list[dict[str, Any]]:
    return [
        {
            "type": name,
            "aliases": agent.aliases,
            "skips_backlog": all(
                each.since == "now" for each in agent.subscriptions if name in each.type_names
            ),
        }
        for name in agent.tracked_types
    ]


def _describe_type(stored: dict[str, Any], now: int) -> TypeInfo:
    retention = Retention(**stored.get("retention", {}))
    consumers = [
        ConsumerInfo(
            agent=each["agent"],
            type=stored["name"],
            unread=each["unread"],
            lag_seconds=max(0, now - Position.parse(each.get("oldest", f"{now}-0")).ms) / 1000,
        )
        for each in stored["consumers"]
    ]
    last = stored.get("last")
    return TypeInfo(
        name=stored["name"],
        count=stored["count"],
        published=stored["published"],
        last_published_at=to_datetime(Position.parse(last).ms) if last else None,
        retention_seconds=retention.age / 1000,
        retention_count=retention.count,
        consumers=sorted(consumers, key=lambda each: each.agent),
    )
