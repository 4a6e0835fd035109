"""Which of Redis's errors may pass, and how each is told: its cause, and then its mend."""

import re

from redis import exceptions

from dispatcher.errors import OutcomeUnknown, RedisFull, RedisUnavailable, RedisUnusable
from dispatcher.store import tls
from dispatcher.store.address import Address
from dispatcher.store.discovery import error_code
from dispatcher.store.replication import TooFewReplicas
from dispatcher.store.scripts import FORMAT_VERSION

# Redis did not run the command, and may soon be able to.
_NOT_NOW = {"BUSY", "MISCONF", "NOREPLICAS", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "ASK"}
# Nor this one, and another server is the one to ask.
_NOT_HERE = {"READONLY", "UNBLOCKED", "MOVED"}
_WRITES_REFUSED = {
    "MISCONF": "it cannot save to its disk (MISCONF). Free space there or correct the folder's "
    "permissions; Redis's log has the error",
    "NOREPLICAS": "it has fewer healthy replicas than its min-replicas-to-write (NOREPLICAS). "
    "Bring the replicas back, or lower that setting",
    "READONLY": "it is a replica (READONLY). Unless a failover is under way, "
    "point DISPATCHER_URL at the primary",
}
_NO_SCRIPTS = re.compile(r"unknown command [`'\"]?eval|Error compiling script", re.IGNORECASE)
_UNDECLARED_KEY = re.compile(r"undeclared key|non local key|dynamic keys", re.IGNORECASE)
COMMAND_REFUSED = re.compile(
    r"can't run this command|no permissions to run|not allowed from script|unknown .*command",
    re.IGNORECASE,
)
SUITABLE_SERVER = "Use a server that allows all that docs/redis.md lists"


class SetupRefused(RedisUnavailable, RedisUnusable):
    """Only an operator can mend it, but can do so at any moment, so loops go on trying."""


class WritesRefused(RedisUnavailable):
    """Reads still work."""


def may_pass(error: Exception, address: Address, *, in_doubt: bool) -> bool:
    """Whether to send the command again. `in_doubt` is true if it may have written already."""
    if isinstance(error, exceptions.NoPermissionError | exceptions.OutOfMemoryError):
        return in_doubt
    if not isinstance(error, exceptions.ResponseError):
        return True
    code = error_code(error)
    return address.is_cluster if code == "MOVED" else code in _NOT_NOW | _NOT_HERE


def explain(error: Exception, address: Address, *, in_doubt: bool) -> Exception:
    """What to raise. An error of the command's own is returned as it is."""
    where = address.shown
    if isinstance(error, TooFewReplicas):
        return OutcomeUnknown(
            f"Redis at {where} applied a write, but too few replicas confirmed it ({error}), so a "
            "failover may lose it. Bring the replicas back, or lower DISPATCHER_REPLICAS."
        )
    refusal = _refusal(error, address)
    if in_doubt and refusal is not error:
        then = f"({_cause(error)})." if refusal is None else f"before this: {refusal}"
        return OutcomeUnknown(
            f"Redis at {where} did not answer a write, which it may have applied {then}"
        )
    return refusal or RedisUnavailable(
        f"Cannot reach Redis at {where} ({_cause(error)}). Start it, set DISPATCHER_URL to where "
        "it is, or run `dispatcher dev`, which brings its own."
    )


def explain_call(call: str, text: str, namespace: str, command: str | None) -> RedisUnusable:
    """For a script's or a command's own error. `command` is what the failing line calls."""
    if text.startswith("NEWERFORMAT"):
        return RedisUnusable(
            f"The namespace {namespace!r} is stored in format {text.split()[1]}, and this "
            f"release reads up to format {FORMAT_VERSION}. Nothing was changed. "
            "Upgrade cadence-dispatcher in this process."
        )
    if _NO_SCRIPTS.search(text):
        # Redis's text goes on to quote the request, which holds users' arguments.
        cause = text.partition(", with args")[0]
        return SetupRefused(
            f"This server cannot run Dispatcher's Lua scripts ({cause}). {SUITABLE_SERVER}."
        )
    if _UNDECLARED_KEY.search(text):
        return RedisUnusable(
            f"This server keeps scripts from keys that they do not declare ({text}). "
            f"{SUITABLE_SERVER}."
        )
    if COMMAND_REFUSED.search(text):
        # TIME comes before any write. Later, the script may have done a part of its work.
        return (SetupRefused if command == "TIME" else RedisUnusable)(
            f"Redis does not allow {command or 'a command'} in {call} ({text}). "
            f"{SUITABLE_SERVER}, and a user that has it all; `dispatcher doctor` tests both."
        )
    return RedisUnusable(f"Redis refused {call} in the namespace {namespace!r}: {text}")


def _refusal(error: Exception, address: Address) -> Exception | None:
    """None if Redis did not answer at all."""
    where = address.shown
    if isinstance(error, RedisUnusable):
        return SetupRefused(str(error))
    if isinstance(error, exceptions.AuthenticationError):
        return SetupRefused(
            f"Redis at {where} refused the login. Check the user and password in the URL, or "
            "those that the `credentials` provider gives."
        )
    if isinstance(error, exceptions.NoPermissionError):
        return SetupRefused(
            f"The Redis user at {where} lacks a permission: {_cause(error)}. "
            "Give it the ACL in docs/redis.md, for this namespace."
        )
    if isinstance(error, exceptions.OutOfMemoryError):
        return RedisFull(
            f"Redis at {where} is at its maxmemory and takes no new work. Let workers catch up, "
            "give Redis more memory, or keep fewer ended runs: lower "
            "DISPATCHER_SUCCEEDED_RETENTION, DISPATCHER_SUCCEEDED_LIMIT, "
            "DISPATCHER_FAILED_RETENTION or DISPATCHER_FAILED_LIMIT."
        )
    if tls.is_untrusted(error):
        return SetupRefused(
            f"The TLS certificate of Redis at {where} is not trusted ({error}). {_trust(error)}"
        )
    if not isinstance(error, exceptions.ResponseError):
        return None
    code = error_code(error)
    if code in _WRITES_REFUSED:
        return WritesRefused(f"Redis at {where} refuses writes, since {_WRITES_REFUSED[code]}.")
    if code == "MOVED" and not address.is_cluster:
        return RedisUnusable(
            f"The server at {where} is part of a Cluster, and another node has this "
            "namespace. Write the URL like redis+cluster://host1:6379,host2:6379."
        )
    if code in _NOT_NOW | _NOT_HERE:
        return RedisUnavailable(
            f"Redis at {where} cannot take the call for now "
            f"({code} {_cause(error).removeprefix(code).strip()}). A failover or the "
            "move of a slot soon ends; if this lasts, see that server's log."
        )
    return error


def _trust(error: Exception) -> str:
    if tls.is_for_another_host(error):
        return "Put a name that it was issued for in the URL, or have it issued for this one."
    if "has expired" in str(error) or "not yet valid" in str(error):
        return "Renew it, or correct this host's clock."
    return "?ssl_ca_certs=FILE must hold the authority that signed it, and any between the two."


def _cause(error: Exception) -> str:
    return str(error).rstrip(".") or "no answer in time"
