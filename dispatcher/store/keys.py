"""Names every key. Each is `dispatcher:{NAMESPACE}:` and then a name, or a name, `:` and an id.

The braces put a whole namespace in one Cluster slot. Scripts build keys with `key(name, id)`, and a
test checks that they use no name that is missing here.
"""

KEYS = {
    "meta": "hash: format version, latest declaration, board head, recovery's last look",
    "absent": "never written; see prelude.lua",
    "receipt": "string by call id: the answer to repeat if the call is re-sent; expires",
    "counters": "hash: totals by event",
    "audit": "stream of events, and one by schedule id",
    "ledger": "sorted set: schedules and tasks by last entry; and one of entries for each; expires",
    "metered": "string by run id and token: the usage that has been counted of an attempt; expires",
    "scraped": "hash: when `web` last served the fleet's metrics; expires",
    # Tasks and runs
    "tasks": "hash by task: its queue, priority, `on_failure` and `redact`",
    "aliases": "hash by each name of a renamed task: all its names, the present one first",
    "contracts": "hash by task: the JSON Schema of its arguments",
    "runs": "hash by run id: header",
    "args": "hash by run id: arguments",
    "results": "hash by run id: value or error, once it has ended",
    "attempts": "list by run id: its last attempts that did not succeed",
    "ended": "sorted set by status: run ids by time of ending",
    "lanes": "sorted set: lane names by when their head is due",
    "lane": "sorted set by lane name: run ids, or partitions, by due time",
    "keyed_depth": "hash by lane name: runs waiting under all of its partitions",
    "lines": "hash by the key of a line: the task and queue of its runs, and why they wait",
    "dispatch": "string by run id: the token of the attempt that holds it",
    "notices": "list by listener: ids of awaited runs that have ended; expires",
    "unique": "hash by task and key: the run that has the key",
    "unique_expiry": "sorted set: when finished runs give up their keys",
    "values": "hash by task and name: what `ctx.store` keeps",
    "values_expiry": "sorted set: when those with a lifetime expire",
    # Durable runs
    "steps": "hash by run id: an entry for each step and wait, and the number of the last commit",
    "step_values": "hash by run id: their values, its children's endings, its effects' ids",
    "waits": "hash by reason: how many runs are in such a wait",
    "awaiting": "sorted set by type: correlation id and id of each run that waits for one",
    "awaited": "hash by run id: the children that it waits for, and the room in its record",
    "joiners": "set by run id: the runs that wait for it because it has their child's key",
    "wait_sweeps": "hash: how far the sweep has read each awaited type, and the cancelled runs",
    "wait_work": "list: children to cancel, or whose joiners are still to be told",
    # Limits
    "running": "hash by task and partition: runs that count against max_concurrency",
    "held_back": "set by task and partition: lanes to reopen when one of those ends",
    "starts": "list by task and partition: recent starts, for rate_limit",
    "starts_expiry": "sorted set: when each of those lists stops mattering",
    "lane_limits": "hash by keyed lane: the limits under which its partitions are held back",
    # Flow control
    "paused": "hash by `queue` or `task` and its name: since when, and why",
    # Workers
    "workers": "hash by session: description",
    "leases": "sorted set: live sessions by end of lease",
    "reclaiming": "set: dead sessions that still hold runs",
    "session": "hash by session: last renewal, progress, answers to its last calls",
    "held": "set by session: run ids",
    "cancels": "set by session: run ids to cancel",
    "pools": "set: pool ids",
    "pool": "hash by pool id: the rule and the contract of each task that its workers know",
    "members": "set by pool id: sessions",
    "volunteers": "hash by pool id: the session that last offered to try suspects",
    "wake": "sorted set by pool, session, arq queue, `leader` or `standby`: a hint to block on",
    # Schedules
    "leader": "hash: holder, term, end of lease",
    "schedulers": "hash by scheduler: version, abilities, when it is taken for gone",
    "schedules": "hash by schedule id: state",
    "definitions": "hash by schedule id: definition, without its arguments",
    "schedule_args": "hash by schedule id: arguments",
    "schedule_ids": "sorted set: ids, in order",
    "declared": "set: ids that the app declares",
    "agenda": "sorted set: grid schedules by when the leader is to plan them",
    "agenda_soon": "sorted set: those of them that are frequent, by the time between their slots",
    "overlapped": "set by schedule id: its runs in flight other than the latest",
    "manual": "list by schedule id: the line of runs that were asked for by hand",
    "broken": "hash by schedule id: why it cannot be planned",
    "retired": "sorted set: ids by time of retirement",
    "spent": "sorted set: finished one-time schedules by time of finishing",
    # Ways in. The keys of arq itself, outside the namespace, are named in arq/lua/lib/jobs.lua.
    "inbox": "stream: entries from any Redis client that are not yet runs",
    "arq_runs": "hash by arq queue: the run of each adopted job, until its arq result is written",
    "arq_endings": "hash by arq queue: a copy of each ending whose arq result is to be written",
    "arq_replies": "sorted set by arq queue: those runs, by when a worker may next take them",
    # Blackboard
    "board": "stream by artifact type",
    "board_correlated": "sorted set by type: correlation id and id of each artifact, in order",
    "board_published": "hash by type: how many there have been",
    "board_last": "hash by type: the newest id",
    "board_trimmed": "hash by type: the newest id that retention has removed",
    "board_retention": "hash by type: age and count",
    "board_keys": "hash by type and key: the artifact that has the key",
    "board_keys_expiry": "sorted set: when artifacts give up their keys",
    "board_agents": "hash by agent: what it consumes and publishes",
    "board_positions": "hash by type: how far each agent has read",
    "board_first_seen": "hash by agent and type: the head when it first consumed that",
    "board_retired": "sorted set: agents and types by when they ceased to be declared",
    "board_router": "hash by agent: version, next deadline, the router that it is lent to",
    "board_held": "hash by agent: artifacts in half-filled batches and joins",
}


def prefix(namespace: str) -> str:
    return f"dispatcher:{{{namespace}}}:"
