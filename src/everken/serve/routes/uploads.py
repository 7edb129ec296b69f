"""Routes for a lesson that is too large for one request. The client makes up its token."""

from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from everken.serve import limits
from everken.serve.bodies import Changing, LessonPart, openapi_body, read_body
from everken.serve.lessons import Received, Taught
from everken.serve.routes.access import Writer, taking_only

router = APIRouter()
Token = Annotated[str, Path(max_length=limits.NAME_LENGTH)]


class Landing(Changing):
    parts: int = Field(ge=1, description="How many were sent.")


@router.post("/v1/lessons/{token}/{part}", openapi_extra=openapi_body(LessonPart))
async def send_part(
    token: Token, part: Annotated[int, Path(ge=0)], request: Request, _: Writer
) -> Received:
    """Encode some files, and hold them for the lesson. Parts count from 0."""
    body = await read_body(request, LessonPart)
    return await run_in_threadpool(request.app.state.uploads.receive, token, part, body)


@router.post("/v1/lessons/{token}")
def land(token: Token, body: Landing, request: Request, _: Writer) -> Taught:
    """Teach all of the lesson's parts as one change."""
    return request.app.state.uploads.land(token, body.parts, body.expect, body.message)


@router.delete("/v1/lessons/{token}", dependencies=taking_only())
def cancel(token: Token, request: Request, _: Writer) -> dict[str, str]:
    """Drop the parts of a lesson that has not landed."""
    request.app.state.uploads.cancel(token)
    return {}
