"""Routes that read what the model holds."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from everken.classifier.findings import Audit
from everken.classifier.results import Change, Example
from everken.serve.routes.access import Reader

router = APIRouter()


@dataclass(frozen=True)
class Classes:
    """`classes` maps each label to its number of examples."""

    model: str
    read_only: bool
    classes: dict[str, int]
    examples: int
    head: str | None
    width: int | None
    descriptions: dict[str, str]
    class_ids: dict[str, int]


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
    about = service.classifier.info()
    return Classes(
        model=service.path.name,
        read_only=service.read_only,
        width=about["encoder"] and about["encoder"]["dim"],
        class_ids=service.model.class_ids(),
        **{name: about[name] for name in ("classes", "examples", "head", "descriptions")},
    )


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
    # A nameless file, so that neither a stalled client nor a killed server leaves a copy behind.
    file = tempfile.TemporaryFile()  # noqa: SIM115  (the stream closes it)
    with tempfile.TemporaryDirectory() as folder:
        service.classifier.save(copy := Path(folder) / "copy.ken")
        with copy.open("rb") as saved:
            shutil.copyfileobj(saved, file)

    def blocks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(2**20), b"")

    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(service.path.name, safe='')}",
        "Content-Length": str(file.tell()),
    }
    return StreamingResponse(blocks(), 200, headers, "application/vnd.sqlite3")
