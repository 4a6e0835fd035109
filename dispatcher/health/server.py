"""Judges a Redis server: its configuration, its memory and what it allows."""

from collections.abc import Mapping, Sequence

from dispatcher.health.findings import Finding, Verdict

_NEARLY_FULL = 0.9


def examine_server(facts: Mapping[str, str]) -> list[Finding]:
    if "redis_version" not in facts:
        detail = (
            "The server does not answer INFO, so its version, eviction and persistence are unknown."
        )
        mend = (
            "Allow INFO for this user, or see for yourself that it has noeviction and appendonly."
        )
        return [Finding("server", Verdict.WARNING, detail, mend)]
    return [_version(facts), _eviction(facts), _memory(facts), _persistence(facts)]


def examine_commands(refused: Sequence[str], replicas: int) -> Finding:
    """Of a server that has taken a trial write."""
    if refused:
        return Finding(
            "writes",
            Verdict.PROBLEM,
            f"Redis does not allow commands that Dispatcher needs: {', '.join(refused)}.",
            f"Give the user `{' '.join(f'+{name.lower()}' for name in refused)}`, "
            "or use a server that has them.",
        )
    confirmed = f" Replicas that must confirm a write, and did: {replicas}." if replicas else ""
    return Finding("writes", Verdict.OK, f"Scripts can write, with every command.{confirmed}")


def _version(facts: Mapping[str, str]) -> Finding:
    """A server that is too old is refused on connecting, with its own message."""
    if valkey := facts.get("valkey_version"):
        return Finding("version", Verdict.OK, f"Valkey {valkey}.")
    return Finding("version", Verdict.OK, f"Redis {facts['redis_version']}.")


def _eviction(facts: Mapping[str, str]) -> Finding:
    policy = facts.get("maxmemory_policy", "not reported")
    if policy == "noeviction":
        return Finding("eviction", Verdict.OK, "The eviction policy is noeviction.")
    is_limited = facts.get("maxmemory", "0") != "0"
    when = "when it is full" if is_limited else "once maxmemory is set"
    return Finding(
        "eviction",
        Verdict.PROBLEM if is_limited else Verdict.WARNING,
        f"The eviction policy is {policy}: {when}, Redis can drop runs and schedules in silence.",
        "Set `maxmemory-policy noeviction` in Redis's configuration.",
    )


def _memory(facts: Mapping[str, str]) -> Finding:
    used, most = int(facts.get("used_memory", 0)), int(facts.get("maxmemory", 0))
    detail = f"{used / 2**20:,.0f} MiB in use" + (f" of {most / 2**20:,.0f}." if most else ".")
    if not most or used < most * _NEARLY_FULL:
        return Finding("memory", Verdict.OK, detail)
    return Finding(
        "memory",
        Verdict.PROBLEM if used >= most else Verdict.WARNING,
        f"{detail} A full Redis refuses new runs.",
        "Raise maxmemory, drain the backlog, or lower DISPATCHER_SUCCEEDED_RETENTION, "
        "DISPATCHER_SUCCEEDED_LIMIT, DISPATCHER_FAILED_RETENTION or DISPATCHER_FAILED_LIMIT.",
    )


def _persistence(facts: Mapping[str, str]) -> Finding:
    writes = ("aof_last_write_status", "rdb_last_bgsave_status")
    if any(facts.get(name, "ok") != "ok" for name in writes):
        mend = "Free space on Redis's disk, and read its log."
        return Finding("persistence", Verdict.PROBLEM, "Redis's last write to disk failed.", mend)
    if facts.get("aof_enabled") != "1":
        loss = "everything" if facts.get("save") == "" else "whatever came after the last snapshot"
        detail = f"The append-only file is off: a restart of Redis loses {loss}."
        return Finding("persistence", Verdict.WARNING, detail, "Set `appendonly yes`.")
    if (fsync := facts.get("appendfsync")) == "no":
        detail = "The append-only file is never synced: a power cut can lose much recent work."
        return Finding("persistence", Verdict.WARNING, detail, "Set `appendfsync everysec`.")
    synced = f", with appendfsync {fsync}" if fsync else ""
    return Finding("persistence", Verdict.OK, f"The append-only file is on{synced}.")
