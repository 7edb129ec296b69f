"""Routes that put examples to the model, and change nothing."""

from dataclasses import dataclass, field, replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from everken.classifier import Classifier, parts_of
from everken.encoders import require_same
from everken.errors import EverkenError
from everken.pile import results
from everken.pile.sort import DEFAULT_MIN_PROBABILITY
from everken.results import Difference
from everken.serve.bodies import (
    Examples,
    file_field,
    files_field,
    openapi_form,
    read_body,
    read_file_and_others,
)
from everken.serve.routes.access import Reader
from everken.serve.routes.public import TAKES_EXAMPLES, Asked, Predictions, predictions
from everken.serve.service import Service
from everken.serve.uploads import Upload
from everken.sources.items import Vectors
from everken.store.rows import Rows

router = APIRouter()


@dataclass(frozen=True, kw_only=True)
class Suggested(results.PileItem):
    """An item worth labelling, and how many items, itself included, it stands for."""

    answer: str | None = field()  # the schema leaves out a property
    stands_for: int


@dataclass(frozen=True, kw_only=True)
class SortedItem(results.SortedItem):
    """Act on `answer`, which is null if the item is set aside in a `group`. `label` is the best
    class even then."""

    answer: str | None = field()


@dataclass(frozen=True)
class Suggestions:
    suggestions: list[Suggested]


@dataclass(frozen=True)
class SortedPile:
    """`classes` and `new_groups` give the number of items in each."""

    count: int
    estimated_accuracy: float | None
    estimated_filed_accuracy: float | None
    accuracy_range: tuple[float, float] | None
    filed_accuracy_range: tuple[float, float] | None
    classes: dict[str, int]
    unsure: int
    new_groups: dict[str, int]
    items: list[SortedItem]
    revision: str | None


@router.post("/v1/predict", response_model=Predictions, openapi_extra=TAKES_EXAMPLES)
async def predict(
    request: Request,
    service: Reader,
    question: Asked,
    explain: Annotated[bool, Query(description="List the nearest taught examples.")] = False,
) -> Response:
    """One prediction per example, in order, with the fields of `everken predict`."""
    body = await read_body(request, Examples)
    explained = replace(question, explain=3 * explain)
    return await run_in_threadpool(predictions, service, body, explained)


@router.post("/v1/suggest", response_model=Suggestions, openapi_extra=TAKES_EXAMPLES)
async def suggest(
    request: Request,
    service: Reader,
    count: Annotated[int, Query(description="How many to suggest.")] = 20,
) -> Response:
    """The examples of an unlabelled pile that are most worth labelling, best first."""
    body = await read_body(request, Examples)

    def answer() -> Response:
        found = service.classifier.suggest(service.inputs(body), count=count)
        return JSONResponse({"suggestions": [one.to_dict() for one in found]})

    return await run_in_threadpool(answer)


@router.post("/v1/sort", response_model=SortedPile, openapi_extra=TAKES_EXAMPLES)
async def sort(
    request: Request,
    service: Reader,
    min_probability: Annotated[
        float,
        Query(
            description="An example whose best label falls short of this is unsure. Under a "
            "required precision, it counts only if it is given."
        ),
    ] = DEFAULT_MIN_PROBABILITY,
) -> Response:
    """A label or a group for every example of an unlabelled pile."""
    body = await read_body(request, Examples)

    def answer() -> Response:
        least = min_probability if "min_probability" in request.query_params else None
        sorting = service.classifier.sort(service.inputs(body), min_probability=least)
        return JSONResponse(sorting.to_dict() | {"revision": sorting.revision})

    return await run_in_threadpool(answer)


@router.post(
    "/v1/diff",
    openapi_extra=openapi_form(
        "model",
        model=file_field("Another model file, such as a backup."),
        files=files_field("Examples whose predictions to compare."),
    ),
)
async def diff(request: Request, service: Reader) -> Difference:
    """What the uploaded model has added, removed and relabelled, compared with the served one."""
    return await run_in_threadpool(_diff, service, *await read_file_and_others(request, "model"))


def _diff(service: Service, model: Upload, on: list[Upload]) -> Difference:
    spec = service.model.require_spec()
    # Encoded here, so that no encoder is ever loaded because an upload names it.
    vectors = None
    if on:
        rows = Rows.joined(service.embedded(service.to_predict(spec.reads, on)))
        vectors = Vectors("upload", rows.embeddings, [None] * len(rows.labels), list(rows.sources))
    other, _ = parts_of(uploaded := Classifier())
    other.name = other.database.name = model.name
    try:
        other.database.read_copy(model.data)
        if vectors is not None:
            require_same(spec, other.require_spec(), model.name)
        return service.classifier.diff(uploaded, on=vectors)
    except EverkenError as error:  # 422, since a damaged or empty upload is the client's mistake
        raise EverkenError(str(error)) from error
