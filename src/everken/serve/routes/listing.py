"""Routes that read what the model holds."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from everken.classifier.findings import Audit
from everken.classifier.results import Change, Example
from everken.serve import copies
from everken.serve.routes.access import Reader
from everken.serve.routes.public import ClassNames, class_names

router = APIRouter()


@dataclass(frozen=True)
class Classes(ClassNames):
    """`classes` maps each label to its number of examples."""

    model: str
    descriptions: dict[str, str]


@dataclass(frozen=True)
class ExamplePage:
    examples: list[Example]


@dataclass(frozen=True)
class Audited(Audit):
    """Each list of findings is worst first. `totals` gives their lengths before `top` cut them."""

    class_ids: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class History:
    changes: list[Change]


@router.get("/v1/classes")
def classes(service: Reader) -> Classes:
    """The classes, with their counts, descriptions and ids."""
    descriptions = service.classifier.info()["descriptions"]
    return Classes(**vars(class_names(service)), model=service.path.name, descriptions=descriptions)


@router.get("/v1/examples")
def examples(
    service: Reader,
    label: Annotated[str | None, Query(description="Only this class's.")] = None,
    offset: Annotated[int, Query(ge=0, le=2**40)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> ExamplePage:
    """A page of taught examples, by label and then in the order of teaching."""
    return ExamplePage(service.classifier.examples(label, offset=offset, limit=limit))


@router.get("/v1/examples/{id}/thumbnail", response_class=Response)
def thumbnail(id: str, service: Reader) -> Response:
    """A small JPEG, for a photo taught through this server or from a folder that it may show."""
    return Response(service.thumbnail(id), media_type="image/jpeg")


@router.get("/v1/audit")
def audit(service: Reader, top: Annotated[int, Query(ge=1, le=1000)] = 20) -> Audited:
    """Accuracy by class, likely wrong labels, near-duplicates, confused classes and thin ones."""
    ids = service.model.class_ids()
    return Audited(**vars(service.classifier.audit(top=top)), class_ids=ids)


@router.get("/v1/history")
def history(
    service: Reader,
    before: Annotated[int | None, Query(description="Only changes older than this one.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> History:
    """A page of changes, newest first."""
    changes = service.classifier.history()
    return History([one for one in changes if before is None or one.id < before][:limit])


@router.get("/v1/model", response_class=StreamingResponse)
def download(service: Reader) -> Response:
    """A consistent copy of the model file, even while it is being taught."""
    until_sent = ExitStack()
    file = until_sent.enter_context(copies.copy_of(service.model))

    def blocks() -> Iterator[bytes]:
        with until_sent:
            yield from iter(lambda: file.read(2**20), b"")

    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(service.path.name, safe='')}",
        "Content-Length": str(os.fstat(file.fileno()).st_size),
    }
    return StreamingResponse(blocks(), 200, headers, "application/vnd.sqlite3")
