"""Routes that read what the model holds."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from everken.audit.findings import Audit
from everken.errors import StorageError, cause
from everken.model.model import Model
from everken.results import Example
from everken.serve.notes import collecting
from everken.serve.routes.access import Reader
from everken.serve.routes.public import ClassNames, class_names
from everken.serve.telling import Told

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
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class History:
    changes: list[Told]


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
    with collecting() as notes:
        found = service.classifier.audit(top=top)
    return Audited(**vars(found), class_ids=ids, notes=notes)


@router.get("/v1/history")
def history(
    service: Reader,
    before: Annotated[int | None, Query(description="Only changes older than this one.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> History:
    """A page of changes, newest first."""
    with service.history() as history:
        ids = [id_ for id_ in reversed(history.entries) if before is None or id_ < before]
        return History(list(map(history.told, ids[:limit])))


@router.get("/v1/model", response_class=StreamingResponse)
def download(service: Reader) -> Response:
    """A consistent copy of the model file, even while it is being taught."""
    service.model.require_spec()
    return copy_of(service.model, service.path.name)


def attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}


def copy_of(model: Model, name: str) -> Response:
    try:
        with ExitStack() as on_failure:
            # It has no name, so that neither a stalled client nor a kill leaves a copy behind.
            file = on_failure.enter_context(tempfile.TemporaryFile())
            model.database.write_copy(file)
            file.flush()
            on_failure.pop_all()
    except OSError as error:
        raise StorageError(f"{name}: cannot make a copy ({cause(error)})") from error

    def blocks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(2**20), b"")

    headers = attachment(name) | {"Content-Length": str(file.tell())}
    return StreamingResponse(blocks(), 200, headers, "application/vnd.sqlite3")
