"""A router's calls: how far its agents have got, what waits, and storing a step."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.board.rules.artifacts import Entry, Position
from dispatcher.board.rules.routing import Routed
from dispatcher.board.store.overview import readers
from dispatcher.board.store.writing import log_problems, to_reports
from dispatcher.model.ids import new_id, new_ids
from dispatcher.store.core import Blobs, Store, to_blob
from dispatcher.store.runs import group_runs, pack_groups
from dispatcher.store.sharing import BATCH_BYTES

_MOST_GATHERED_IN_A_PAGE = 500
_TRIGGER = {"trigger": "artifact"}
_UNTRACED_META = orjson.dumps(_TRIGGER).decode()


class RouteState(NamedTuple):
    """One agent's routing, as of `now` and `head`."""

    now: int
    head: Position
    owned: bool
    version: str
    positions: dict[str, Position]
    first_seen: dict[str, Position]
    behind: bool
    deadline: int | None
    queued: int

    @property
    def has_work(self) -> bool:
        return self.behind or (self.deadline is not None and self.deadline <= self.now)


async def poll(
    store: Store, router: str, agents: Sequence[AgentDefinition], lease: int
) -> list[RouteState]:
    request = {
        "router": router,
        "lease": lease,
        "nonce": new_id(),
        "agents": [{"name": agent.name, "readers": readers(agent)} for agent in agents],
    }
    answer = (await store.call("board/poll", request, patience=0)).answer
    return [
        RouteState(
            answer["now"],
            Position.parse(answer["head"]),
            each["owned"],
            each["version"],
            _positions(each["positions"]),
            _positions(each["first_seen"]),
            each["behind"],
            each.get("deadline"),
            each["queued"],
        )
        for each in answer["agents"]
    ]


async def wait_for_artifact(
    store: Store, type_names: Sequence[str], after: Position, seconds: float
) -> None:
    keys = [store.key("board", name) for name in type_names]
    block, ids = max(1, round(seconds * 1000)), [str(after)] * len(keys)
    await store.link.send(
        ("XREAD", "COUNT", 1, "BLOCK", block, "STREAMS", *keys, *ids), blocks=seconds
    )


async def read_gathered(store: Store, agent: str) -> list[Entry]:
    held: dict[str, Entry] = {}
    cursor, about = "0", 1
    while True:
        answer, attached = await store.call(
            "board/read_gathered", {"agent": agent, "cursor": cursor, "about": about}
        )
        if attached:  # The next page suits the sizes of this one.
            about = max(1, min(_MOST_GATHERED_IN_A_PAGE, BATCH_BYTES // max(map(len, attached))))
        for record in map(orjson.loads, attached):
            entry = Entry.from_record(record)
            entry.carried = record["carried"]
            held[entry.id] = entry
        if (cursor := answer["cursor"]) == "0":
            return list(held.values())


async def store_step(
    store: Store,
    router: str,
    reader: AgentDefinition,
    state: RouteState,
    routed: Routed,
    read_to: Position,
) -> str | None:
    """Returns the new version, or None if another router's step came first."""
    agent, held = reader.name, routed.hold.values()
    blobs = Blobs(to_blob({**each.to_record(), "carried": each.carried}) for each in held)
    version = new_id()
    request = {
        "agent": agent,
        "router": router,
        "lease": store.settings.leader_lease,
        "version": state.version,
        "next_version": version,
        "positions": {name: str(max(at, read_to)) for name, at in state.positions.items()},
        "deadline": routed.deadline,
        "reports": to_reports(agent, routed.problems),
        "hold": list(routed.hold),
        "release": routed.release,
    }
    if reader.wakes:
        request |= {"woken": reader.wakes.name, "wakes": _wakes(reader.wakes.name, routed.groups)}
    else:
        request["runs"] = pack_groups(group_runs(_new_runs(agent, routed.groups)), blobs)
    if not (await store.call("board/route", request, blobs, patience=0)).answer["stored"]:
        return None
    log_problems(agent, routed.problems)
    return version


def _wakes(agent: str, groups: Sequence[Sequence[Entry]]) -> list[dict[str, str]]:
    """For the agent's own schedule, and for any other of its that a correlation id names."""
    latest = {id: entry for (entry,) in groups for id in (agent, entry.correlation_id)}
    return [
        {"schedule": id, "reason": f"{entry.producer} published the {entry.type_name} {entry.id}"}
        for id, entry in latest.items()
    ]


def _new_runs(
    agent: str, groups: Sequence[Sequence[Entry]]
) -> Iterator[tuple[str, dict[str, Any], bytes]]:
    """Unless they carry something the runs share one spec, which Redis stores in one step."""
    untraced = {"task": agent, "meta": _UNTRACED_META}
    for id, group in zip(new_ids(len(groups)), groups, strict=True):
        records, carried = [], None
        for entry in group:
            records.append(entry.to_record())
            carried = {**entry.carried, **(carried or {})} if entry.carried else carried
        yield id, _traced(agent, carried) if carried else untraced, to_blob({"artifacts": records})


def _traced(agent: str, carried: Mapping[str, Any]) -> dict[str, Any]:
    return {"task": agent, "meta": orjson.dumps({**carried, **_TRIGGER}).decode()}


def _positions(stored: Mapping[str, str]) -> dict[str, Position]:
    return {name: Position.parse(text) for name, text in stored.items()}
