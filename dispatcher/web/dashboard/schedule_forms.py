"""Creating and editing a run-time schedule from a form."""

import contextlib
from collections.abc import AsyncIterator
from decimal import Decimal
from typing import Any

from fastapi import APIRouter

from dispatcher.errors import Conflict, ScheduleNotFound
from dispatcher.features import Client
from dispatcher.model.durations import format_millis
from dispatcher.model.records import ScheduleInfo
from dispatcher.model.schedule import ScheduleDefinition
from dispatcher.model.shapes import without_unset
from dispatcher.model.times import to_datetime
from dispatcher.runtime import runtime_of
from dispatcher.store import runs, tasks
from dispatcher.store.core import Store
from dispatcher.web.bodies import JsonRoute
from dispatcher.web.dashboard.arguments import Stored
from dispatcher.web.problems import invalid
from dispatcher.web.routes.schedules import NewSchedule
from dispatcher.web.routes.shapes import ScheduleId


class ScheduleForm(NewSchedule):
    id: ScheduleId
    is_new: bool
    kept: list[str] = []  # noqa: RUF012 (pydantic copies it)


def routes(client: Client) -> APIRouter:
    router = APIRouter(route_class=JsonRoute, prefix="/schedule-form")

    @router.get("")
    async def read_options(id: ScheduleId) -> dict[str, Any]:
        definition = (await client.schedules.get(id)).definition
        return options_of(definition) if definition else {}

    @router.post("/preview")
    async def preview(form: ScheduleForm) -> Any:
        async with _parameters(client, form) as parameters:
            return await client.schedules.preview(**parameters)

    @router.post("")
    async def save(form: ScheduleForm) -> ScheduleInfo:
        async with _parameters(client, form) as parameters:
            return await client.schedules.put(**parameters)

    return router


def options_of(definition: ScheduleDefinition) -> dict[str, Any]:
    """The options from which `put` would make this very definition, without the defaults."""
    options: dict[str, Any] = {"timezone": definition.timezone}
    stored = definition.model_dump(mode="json", exclude={"id", "task", "args", "kind"})
    for name, value in stored.items():
        if getattr(definition, name) == ScheduleDefinition.model_fields[name].default:
            continue
        if name == "period_ms":
            options[definition.kind] = format_millis(value)
        elif name == "once_at_ms":
            options["at"] = to_datetime(value).isoformat()
        elif name == "daily_at":
            options["at"] = value.removesuffix("000")
        elif name.endswith("_ms"):
            options[name.removesuffix("_ms")] = format_millis(value)
        else:
            options[name] = value
    if definition.cadence:
        options["cadence"] = definition.cadence.model_dump(mode="json", exclude_defaults=True)
    if budget := definition.budget:
        limit = f"{budget.tokens} tokens" if budget.tokens else f"{Decimal(str(budget.amount)):f}"
        options["budget"] = f"{limit}/{format_millis(budget.per_ms)}"
    return options


@contextlib.asynccontextmanager
async def _parameters(client: Client, form: ScheduleForm) -> AsyncIterator[dict[str, Any]]:
    old = Stored(form.task)
    if form.is_new:
        with contextlib.suppress(ScheduleNotFound):
            await client.schedules.get(form.id)
            raise invalid({"id": "a schedule has this id. Edit that one, or choose another id."})
    else:
        old = await _read_old(runtime_of(client).store, await client.schedules.get(form.id))
    with old.hiding_secrets():
        arguments = old.edited(form.task, form.args or {}, form.kept)
        yield form.model_dump(exclude={"is_new", "kept"}) | {"args": arguments}


async def _read_old(store: Store, schedule: ScheduleInfo) -> Stored:
    # `put` hides only what the task's workers have declared.
    if undeclared := {*schedule.redacted} - {*await tasks.redacted_names(store, schedule.task)}:
        raise Conflict(
            f"No worker has yet declared that {schedule.task!r} redacts {min(undeclared)!r}, so an "
            "edit from here would show it. Start a worker of the task first."
        )
    _, (state, *_) = await store.call("read_schedules", {"ids": [schedule.id]})
    shapes = dict(runs.read_json(state).get("fields", {})).get("shapes")
    arguments = schedule.definition.args if schedule.definition else {}
    return Stored(schedule.task, without_unset(arguments, shapes), schedule.redacted)
