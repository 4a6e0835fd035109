"""What the pages need to know about tasks, and starting a run from a form."""

from typing import Any

import orjson
from fastapi import APIRouter

from dispatcher.errors import RunNotFound
from dispatcher.features import Client
from dispatcher.model.header import Header
from dispatcher.model.names import nearest
from dispatcher.model.options import read_enqueue_options
from dispatcher.runtime import runtime_of
from dispatcher.store import runs, tasks
from dispatcher.store.core import Store
from dispatcher.web.bodies import JsonRoute
from dispatcher.web.dashboard.arguments import Stored
from dispatcher.web.routes.runs import NewRun
from dispatcher.web.routes.shapes import Accepted, TaskName


class RunForm(NewRun):
    like: str | None = None
    """The run from which `kept` are taken."""
    kept: list[str] = []  # noqa: RUF012 (pydantic copies it)


def routes(client: Client) -> APIRouter:
    router, runtime = APIRouter(route_class=JsonRoute), runtime_of(client)

    @router.get("/tasks")
    async def list_queues_by_task() -> dict[str, str]:
        return await tasks.declared_queues(runtime.store)

    @router.get("/task")
    async def describe(name: TaskName) -> dict[str, Any]:
        schema = await runtime.contracts.schema(runtime.store, name)
        return {
            "schema": schema,
            "redacted": await tasks.redacted_names(runtime.store, name),
            "hint": "" if schema else nearest(name, await tasks.declared_queues(runtime.store)),
        }

    @router.post("/start")
    async def start(form: RunForm) -> Accepted:
        """Unlike `client.enqueue`, takes values as stored, and carries over what they need."""
        options: Any = form.model_dump(exclude={"task", "args", "like", "kept"}, exclude_none=True)
        spec = read_enqueue_options(options) | {"task": form.task, "by_name": True}
        old, header = Stored(form.task), Header({})
        if form.like is not None:
            old, header = await _read_old(runtime.store, form.like)
        typed = form.args or {}
        with old.hiding_secrets():
            arguments = old.edited(form.task, typed, form.kept)
            payload, fields = await runtime.contracts.dump(runtime.store, form.task, arguments)
        if old.redacted:
            fields["redact"] = old.redacted
        unchanged = set(form.kept) - typed.keys()
        if shapes := [x for x in orjson.loads(header.shapes or "[]") if x[0][0] in unchanged]:
            fields["shapes"] = orjson.dumps(shapes).decode()
        new = runtime.new_run(spec | fields, payload)
        id, duplicate = await runs.enqueue_one(runtime.store, new)
        return Accepted(id=id, duplicate=duplicate)

    return router


async def _read_old(store: Store, id: str) -> tuple[Stored, Header]:
    answer, attached = await store.call("read_runs", {"ids": [id]})
    if not attached:
        raise RunNotFound(id)
    header, redacted = runs.read_header(attached[0]), answer["runs"][0].get("redact", ())
    return Stored(header.task, runs.read_json(attached[1]), redacted), header
