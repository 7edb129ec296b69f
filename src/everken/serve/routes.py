"""The API, under /v1. Labels travel in bodies and queries, since they may hold slashes."""

import asyncio
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from everken.classifier.findings import Audit
from everken.classifier.predicting import DEFAULT_REJECT_RATE, Question
from everken.classifier.results import Example, Prediction
from everken.serve.bodies import Embeddings, LabelledEmbeddings, Strict, describe, read_body
from everken.serve.service import Service

router = APIRouter()


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _writable(request: Request) -> Service:
    if request.app.state.service.read_only:
        raise HTTPException(403, "the server is read-only")
    return request.app.state.service


Reader = Annotated[Service, Depends(_service)]
Writer = Annotated[Service, Depends(_writable)]


class Predictions(BaseModel):
    predictions: list[Prediction]


class Relabelling(Strict):
    id: str = Field(description="The example's id.")
    label: str = Field(description="Its right label.")


class Renaming(Strict):
    old: str
    new: str
    merge: bool = Field(False, description="Join the two if `new` exists.")


@router.post("/v1/predict", response_model=Predictions, openapi_extra=describe(Embeddings))
async def predict(
    request: Request,
    service: Reader,
    top: Annotated[int, Query(ge=1, le=100, description="How many labels to list.")] = 3,
    reject_rate: Annotated[
        float, Query(description="Share of taught-class photos that may be called unknown.")
    ] = DEFAULT_REJECT_RATE,
    coverage: Annotated[
        float | None, Query(description="Add a set that holds the true label this often.")
    ] = None,
    explain: Annotated[bool, Query(description="List the nearest taught examples.")] = False,
) -> Response:
    """One prediction per photo or embedding, in order, with the fields of `everken predict`."""
    question = Question(top, reject_rate, coverage, 3 * explain)
    body = await read_body(request, Embeddings)
    if body.vectors is None:
        photos = await run_in_threadpool(service.decoded, body.uploads)
        answers = await asyncio.wrap_future(service.batcher.submit(photos, question))
    else:
        predict = service.classifier.predict
        answers = await run_in_threadpool(predict, body.vectors, **asdict(question))
    for answer in answers:
        service.metrics.predictions.labels(str(answer.unknown).lower()).inc()
    return await run_in_threadpool(
        lambda: JSONResponse({"predictions": [answer.to_dict() for answer in answers]})
    )


@router.post("/v1/learn", openapi_extra=describe(LabelledEmbeddings))
async def learn(request: Request, service: Writer) -> dict[str, Any]:
    """Teach examples, all or none. They are on disk when this answers with their `ids`."""
    return await run_in_threadpool(service.learn, await read_body(request, LabelledEmbeddings))


@router.post("/v1/relabel")
def relabel(change: Relabelling, service: Writer) -> Relabelling:
    """Move one example to another class."""
    service.classifier.relabel(change.id, change.label)
    return change


@router.post("/v1/rename")
def rename(change: Renaming, service: Writer) -> Renaming:
    """Rename a class."""
    service.classifier.rename(change.old, change.new, merge=change.merge)
    return change


@router.get("/v1/classes")
def classes(service: Reader) -> dict[str, Any]:
    """`classes` maps each label to its number of examples."""
    about = service.classifier.info()
    return {
        "model": service.path.name,
        "read_only": service.read_only,
        **{name: about[name] for name in ("classes", "examples", "head")},
        "width": about["encoder"] and about["encoder"]["dim"],
    }


@router.delete("/v1/classes")
def forget_class(label: str, service: Writer) -> dict[str, dict[str, int]]:
    """Forget a whole class, and its thumbnails."""
    return {"forgotten": service.classifier.forget(label=label)}


@router.get("/v1/examples")
def examples(
    service: Reader,
    label: Annotated[str | None, Query(description="Only this class's.")] = None,
    offset: Annotated[int, Query(ge=0, le=2**40)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> dict[str, list[Example]]:
    """A page of taught examples: `id`, `label` and `source`."""
    return {"examples": service.classifier.examples(label, offset=offset, limit=limit)}


@router.delete("/v1/examples/{id}")
def forget_example(
    id: str,
    service: Writer,
    label: Annotated[str | None, Query(description="Only from this class.")] = None,
) -> dict[str, dict[str, int]]:
    """Forget one example, and its thumbnail."""
    return {"forgotten": service.classifier.forget(examples=[id], label=label)}


@router.get("/v1/examples/{id}/thumbnail", response_class=Response)
def thumbnail(id: str, service: Reader) -> Response:
    """A small JPEG, for photos taught through this server."""
    jpeg = service.thumbnails and service.thumbnails.get(id)
    if not jpeg:
        raise HTTPException(404, "this example has no thumbnail")
    return Response(jpeg, media_type="image/jpeg")


@router.get("/v1/audit")
def audit(service: Reader, top: Annotated[int, Query(ge=1, le=1000)] = 20) -> Audit:
    """Likely wrong labels, near-duplicates, confused classes and classes short of photos."""
    return service.classifier.audit(top=top)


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
