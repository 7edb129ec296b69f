"""Routes of the inbox."""

import io
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from everken.errors import Conflict, NotFound
from everken.pile.sheets import write_sorted
from everken.pile.sort import sort
from everken.serve import limits, offers, pictures
from everken.serve.bodies import Changing, Examples, Strict, openapi_body, read_body
from everken.serve.inbox import Arrival, InboxStatus
from everken.serve.notes import collecting
from everken.serve.routes.access import Reader, Writer, taking_only
from everken.serve.service import Taught
from everken.sources.items import Media, Vectors

router = APIRouter()


class Items(Strict):
    ids: list[str] = Field(min_length=1, max_length=limits.ROWS, description="The items' ids.")


class Labelling(Changing, Items):
    label: str


@dataclass(frozen=True)
class Cards:
    items: list[offers.Card]


@router.get("/v1/inbox")
def status(service: Reader) -> InboxStatus:
    """How far the labelling has come."""
    return service.inbox.status()


@router.post("/v1/inbox", openapi_extra=openapi_body(Examples))
async def add(request: Request, service: Writer) -> Arrival:
    """Add unlabelled photos or texts. They are encoded in the background."""
    body = await read_body(request, Examples)

    def answer() -> Arrival:
        with collecting() as notes:
            inputs = service.inputs(body)
        parts = [inputs] if isinstance(inputs, Vectors) else inputs
        return replace(service.inbox.add(parts, room=limits.INBOX_BYTES), notes=notes)

    return await run_in_threadpool(answer)


@router.delete("/v1/inbox", dependencies=taking_only())
def empty(service: Writer) -> dict[str, int]:
    """Remove every item, and give the number `removed`. What was taught stays in the model."""
    return {"removed": service.inbox.empty()}


@router.get("/v1/inbox/next")
def next_cards(
    service: Reader,
    count: Annotated[int, Query(ge=1, le=100, description="How many items.")] = 20,
    top: Annotated[int, Query(ge=1, le=100, description="How many labels for each.")] = 3,
    keep: Annotated[str, Query(description="Also these items' ids, with commas between.")] = "",
) -> Cards:
    """The items most worth labelling, best first, each with its likeliest labels."""
    return Cards(offers.cards(service.model, service.inbox.rows(), count, top, keep.split(",")))


@router.get("/v1/inbox/groups")
def groups(service: Reader) -> offers.Groups:
    """The unlabelled items in groups: by their likely class, or as possible new classes."""
    return offers.groups(service.model, service.inbox.rows())


@router.post("/v1/inbox/label")
def label(body: Labelling, service: Writer) -> Taught:
    """Teach items as one class, all or none. It is refused if any has been labelled meanwhile."""
    expect = body.expect.model_copy(update={"examples": dict.fromkeys(body.ids)})
    return service.teach(service.inbox.examples(body.ids), body.label, expect, message=body.message)


@router.post("/v1/inbox/skip")
def skip(body: Items, service: Writer) -> Items:
    """Stop offering these items."""
    service.inbox.skip(body.ids)
    return body


@router.delete("/v1/inbox/skip", dependencies=taking_only())
def restore_skipped(service: Writer) -> dict[str, int]:
    """Offer the skipped items again, and give the number `restored`."""
    return {"restored": service.inbox.restore_skipped()}


@router.get("/v1/inbox/csv", response_class=Response)
def spreadsheet(service: Reader) -> Response:
    """Every item with its label, or the model's guess at it, as `everken sort` writes them."""
    if service.inbox.status().encoding:
        raise Conflict("the inbox is still being encoded; try again when it is done")
    if not (pile := service.inbox.rows(with_skipped=True)).digests:
        raise Conflict("the inbox is empty")
    file = io.StringIO()
    write_sorted(sort(*service.model.beside(pile), pile), file)
    headers = {"Content-Disposition": 'attachment; filename="inbox.csv"'}
    # Without the byte order mark, Excel takes the file for its local code page.
    return Response(file.getvalue().encode("utf-8-sig"), 200, headers, "text/csv")


@router.get("/v1/inbox/{id}/picture", response_class=Response)
def picture(
    id: str,
    service: Reader,
    large: Annotated[bool, Query(description="The whole photo, not a small square.")] = False,
) -> Response:
    """A JPEG of an item."""
    (example,) = service.inbox.examples([id])
    if isinstance(example, Media) and (
        jpeg := pictures.make_picture(service.reads, example.load(), example.source, large)
    ):
        return Response(jpeg, media_type="image/jpeg")
    raise NotFound("this item has no picture")
