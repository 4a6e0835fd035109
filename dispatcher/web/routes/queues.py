"""`/v1/queues` and `/v1/tasks`: what waits, and pausing it."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from dispatcher.model.records import PauseInfo, QueueInfo
from dispatcher.web.bodies import JsonRoute
from dispatcher.web.problems import blaming
from dispatcher.web.routes.shapes import Body, Items, TaskName, TheClient, name_of

router = APIRouter(prefix="/v1", tags=["queues"], route_class=JsonRoute)

QueueName = Annotated[str, name_of("queue name")]


class NewPause(Body):
    reason: str | None = Field(None, description="For the audit, `status` and `doctor`.")
    force: bool = Field(False, description="Pause a name that nothing uses yet.")


class Change(BaseModel):
    changed: bool = Field(description="False if it was so already.")


@router.get("/queues")
async def list_queues(client: TheClient) -> Items[QueueInfo]:
    """What waits, by queue and task."""
    return Items(items=await client.queues.list())


@router.get("/pauses")
async def list_pauses(client: TheClient) -> Items[PauseInfo]:
    """The queues and tasks that are paused."""
    return Items(items=(await client.status()).pauses)


@router.post("/queues/{name:path}/pause")
async def pause_queue(client: TheClient, name: QueueName, body: NewPause | None = None) -> Change:
    """No worker claims its runs from now on. Running work ends, and enqueues are accepted."""
    with blaming("name"):
        return Change(changed=await client.queues.pause(name, **dict(body or ())))


@router.post("/queues/{name:path}/resume")
async def resume_queue(client: TheClient, name: QueueName) -> Change:
    """Runs of a paused task stay paused."""
    with blaming("name"):
        return Change(changed=await client.queues.resume(name))


@router.post("/tasks/{name:path}/pause")
async def pause_task(client: TheClient, name: TaskName, body: NewPause | None = None) -> Change:
    """No worker claims its runs from now on, in any queue."""
    with blaming("name"):
        return Change(changed=await client.queues.pause(task=name, **dict(body or ())))


@router.post("/tasks/{name:path}/resume")
async def resume_task(client: TheClient, name: TaskName) -> Change:
    """Runs in a paused queue stay paused."""
    with blaming("name"):
        return Change(changed=await client.queues.resume(task=name))
