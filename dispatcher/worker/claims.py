"""Turns the answer of exchange.lua into new attempts."""

from collections.abc import Sequence

import orjson

from dispatcher.context.attempt import Attempt, Claim
from dispatcher.errors import Fail
from dispatcher.model.header import Header
from dispatcher.model.tasks import define_task
from dispatcher.runtime import Runtime


def read_claims(
    runtime: Runtime, claim: Claim, ids: Sequence[str], attached: list[bytes]
) -> list[Attempt]:
    attempts, last = [], None
    for id, stored, arguments in zip(ids, attached, attached[len(ids) :], strict=False):
        if last is None or stored != last:  # Runs that were made together have equal headers.
            last = stored
            try:
                header = Header(orjson.loads(stored))
                task = runtime.find_task(header.task) or _CORRUPT
            except (ValueError, TypeError, KeyError):
                header, task = Header({}), _CORRUPT
        attempts.append(Attempt(runtime, claim, id, task, header, arguments or b""))
    return attempts


async def _report_corrupt(ctx: object, **arguments: object) -> None:
    raise Fail("The run's stored record is corrupt, so it was set aside.")


_CORRUPT = define_task("?", _report_corrupt, {})
