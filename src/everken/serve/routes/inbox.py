"""Routes of the inbox."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from everken.serve import dealing, lessons, limits
from everken.serve.actions import Emptying, Filling, Skipping
from everken.serve.bodies import Changing, Pile, Strict, openapi_body, read_body
from everken.serve.callers import caller
from everken.serve.download import spreadsheet
from everken.serve.inbox import Arrival, InboxStatus
from everken.serve.notes import collecting
from everken.serve.routes.access import Reader, Writer, taking_only
from everken.serve.routes.listing import attachment
from everken.sources.items import Vectors

router = APIRouter()


class Items(Strict):
    ids: list[str] = Field(min_length=1, max_length=limits.ROWS, description="The items' ids.")


class Labelling(Changing, Items):
    label: str
    declined: list[str] = Field(
        [], max_length=limits.ROWS, description="Other items, for which this label is wrong."
    )


@router.get("/v1/inbox")
def status(service: Reader) -> InboxStatus:
    """How far the labelling has come."""
    return service.inbox.status()


@router.post("/v1/inbox", openapi_extra=openapi_body(Pile))
async def add(request: Request, service: Writer) -> Arrival:
    """Add unlabelled photos or texts. They are encoded in the background."""
    body, who = await read_body(request, Pile), caller()

    def answer() -> Arrival:
        with collecting() as notes:
            inputs = service.inputs(body, every_row=True)
        parts = [inputs] if isinstance(inputs, Vectors) else inputs
        added = service.inbox.add(parts, room=limits.INBOX_BYTES)
        action = service.journal.of(who).get(who.action or "")
        action = action if isinstance(action, Filling) and not action.removed else Filling()
        action.ids += added.items
        action.tables += added.tables
        action.known.update(added.known)
        service.journal.record(who, action)
        return Arrival(len(added.items), len(added.known), added.skipped, notes)

    return await run_in_threadpool(answer)


@router.delete("/v1/inbox", dependencies=taking_only("fingerprint"))
def empty(
    service: Writer,
    fingerprint: Annotated[str | None, Query(description="As the status gave it.")] = None,
) -> dict[str, int]:
    """Remove every item, and give the number `removed`. What was taught stays in the model."""
    removed = service.inbox.empty(fingerprint)
    service.journal.record(caller(), Emptying(removed))
    return {"removed": removed}


@router.get("/v1/inbox/next")
def next_cards(
    service: Reader,
    count: Annotated[int, Query(ge=1, le=100, description="How many items.")] = 20,
    top: Annotated[int, Query(ge=1, le=100, description="How many labels for each.")] = 3,
    keep: Annotated[str, Query(description="First these items' ids, with commas between.")] = "",
) -> dealing.Cards:
    """The items most worth labelling that nobody else has, each with its likeliest labels."""
    return service.dealer.cards(caller().tab, count, top, [*dict.fromkeys(keep.split(","))])


@router.get("/v1/inbox/groups")
def groups(service: Reader) -> dealing.Groups:
    """The unlabelled items in groups: by their likely class, or as possible new classes."""
    return service.dealer.groups(caller().tab)


@router.post("/v1/inbox/label")
def label(body: Labelling, service: Writer) -> lessons.Labelled:
    """Teach items as one class, but for any that have gone or have another label by now. It is
    refused if that leaves none."""
    ids = [*dict.fromkeys(body.ids)]
    return lessons.label_items(service, ids, body.label, body.declined, body.expect, body.message)


@router.post("/v1/inbox/skip")
def skip(body: Items, service: Writer) -> Items:
    """Stop offering these items."""
    service.inbox.mark_skipped([item.id for item in service.inbox.items(body.ids)], True)
    service.loans.note_activity(caller().tab)
    service.journal.record(caller(), Skipping(body.ids))
    return body


@router.delete("/v1/inbox/skip", dependencies=taking_only())
def restore_skipped(service: Writer) -> dict[str, int]:
    """Offer the skipped items again, and give the number `restored`."""
    ids = sorted(service.inbox.folder.contents().skipped)
    service.inbox.mark_skipped(ids, False)
    service.journal.record(caller(), Skipping(ids, skips=False))
    return {"restored": len(ids)}


@router.get("/v1/inbox/csv", response_class=Response)
def download(
    service: Reader,
    table: Annotated[str | None, Query(description="The id of one of the inbox's tables.")] = None,
    separator: Annotated[Literal[",", ";"], Query(description="Unless it was a CSV.")] = ",",
) -> Response:
    """A table as it came, or else every item, with a person's label or the model's guess."""
    name, data = spreadsheet(service.inbox, table, separator)
    return Response(data, 200, attachment(name), "text/csv")


@router.get("/v1/inbox/{id}/picture", response_class=Response)
def picture(
    id: str,
    service: Reader,
    large: Annotated[bool, Query(description="The whole photo, not a small square.")] = False,
) -> Response:
    """A JPEG of an item."""
    return Response(service.inbox_picture(id, large), media_type="image/jpeg")
