"""`/v1/approvals`: the tool calls that wait for someone's word."""

from fastapi import APIRouter
from pydantic import Field

from dispatcher.llm.approvals import ApprovalInfo
from dispatcher.web.bodies import JsonRoute
from dispatcher.web.routes.artifacts import Label
from dispatcher.web.routes.shapes import Body, Limit, Paged, TheClient

router = APIRouter(prefix="/v1/approvals", tags=["approvals"], route_class=JsonRoute)


class Answer(Body):
    approved: bool
    message: str | None = Field(None, description="With a refusal, the model is told this.")


@router.get("")
async def list_approvals(
    client: TheClient, run_id: Label | None = None, limit: Limit = 100, cursor: Label | None = None
) -> Paged[ApprovalInfo]:
    """Those that have no answer yet: of one run, or of up to `limit` runs."""
    page = await client.approvals.list(run_id, limit=limit, cursor=cursor)
    return Paged(items=page, cursor=page.cursor)


@router.post("/{token}")
async def answer_approval(client: TheClient, token: Label, body: Answer) -> ApprovalInfo:
    """Let the call go ahead, or refuse it. Any answer but the first gets 409."""
    return await client.approvals.answer(token, body.approved, body.message)
