"""Routes that put examples to the model, and change nothing."""

import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from everken.classifier import Classifier
from everken.classifier.predicting import DEFAULT_REJECT_RATE, Question
from everken.classifier.results import Difference, Prediction
from everken.classifier.sorting import DEFAULT_MIN_PROBABILITY
from everken.encoders import require_same
from everken.errors import EverkenError, TooLarge
from everken.pile.results import PileItem, SortedItem
from everken.serve import limits
from everken.serve.bodies import (
    Examples,
    file_field,
    files_field,
    openapi_body,
    openapi_form,
    read_body,
    read_file_and_others,
)
from everken.serve.routes.access import Reader
from everken.serve.service import Service
from everken.serve.uploads import Upload, unpacked
from everken.sources.items import Text, Vectors

router = APIRouter()
_TAKES_EXAMPLES = openapi_body(Examples)


@dataclass(frozen=True)
class Predictions:
    predictions: list[Prediction]


@dataclass(frozen=True, kw_only=True)
class Suggested(PileItem):
    """An item worth labelling, and how many items, itself included, it stands for."""

    stands_for: int


@dataclass(frozen=True)
class Suggestions:
    suggestions: list[Suggested]


@dataclass(frozen=True)
class SortedPile:
    """`classes` and `new_groups` give the number of items in each."""

    count: int
    estimated_accuracy: float | None
    estimated_filed_accuracy: float | None
    classes: dict[str, int]
    unsure: int
    new_groups: dict[str, int]
    items: list[SortedItem]


@router.post("/v1/predict", response_model=Predictions, openapi_extra=_TAKES_EXAMPLES)
async def predict(
    request: Request,
    service: Reader,
    top: Annotated[int, Query(ge=1, le=100, description="How many labels to list.")] = 3,
    reject_rate: Annotated[
        float, Query(description="Share of taught-class examples that may be called unknown.")
    ] = DEFAULT_REJECT_RATE,
    coverage: Annotated[
        float | None, Query(description="Add a set that holds the true label this often.")
    ] = None,
    explain: Annotated[bool, Query(description="List the nearest taught examples.")] = False,
) -> Response:
    """One prediction per example, in order, with the fields of `everken predict`."""
    question = Question(top, reject_rate, coverage, 3 * explain)
    body = await read_body(request, Examples)

    def answer() -> Response:
        service.model.fitted()  # an empty model is refused before anything is encoded
        vectors = body.vectors or _embedded(service, body.uploads, body.texts)
        answers = service.classifier.predict(vectors, **asdict(question))
        for one in answers:
            service.metrics.predictions.labels(str(one.unknown).lower()).inc()
        return JSONResponse({"predictions": [one.to_dict() for one in answers]})

    return await run_in_threadpool(answer)


def _embedded(service: Service, uploads: list[Upload], texts: list[Text]) -> Vectors:
    with unpacked(uploads, service.reading("predict")) as examples:
        if len(examples) > limits.ROWS:
            raise TooLarge(f"more than the limit of {limits.ROWS} examples to predict")
        return service.embedded([*texts, *examples])


@router.post("/v1/suggest", response_model=Suggestions, openapi_extra=_TAKES_EXAMPLES)
async def suggest(
    request: Request,
    service: Reader,
    count: Annotated[int, Query(description="How many to suggest.")] = 20,
) -> Response:
    """The examples of an unlabelled pile that are most worth labelling, best first."""
    body = await read_body(request, Examples)

    def answer() -> Response:
        with service.inputs(body) as pile:
            found = service.classifier.suggest(pile, count=count)
        return JSONResponse({"suggestions": [one.to_dict() for one in found]})

    return await run_in_threadpool(answer)


@router.post("/v1/sort", response_model=SortedPile, openapi_extra=_TAKES_EXAMPLES)
async def sort(
    request: Request,
    service: Reader,
    min_probability: Annotated[
        float, Query(description="An example whose best label falls short of this is unsure.")
    ] = DEFAULT_MIN_PROBABILITY,
) -> Response:
    """A label or a group for every example of an unlabelled pile."""
    body = await read_body(request, Examples)

    def answer() -> Response:
        with service.inputs(body) as pile:
            sorting = service.classifier.sort(pile, min_probability=min_probability)
        return JSONResponse(sorting.to_dict())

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
    vectors = _embedded(service, on, []) if on else None
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "uploaded.ken").write_bytes(model.data)
        other = Classifier(path)
        try:
            if vectors is not None:
                require_same(spec, other.model.require_spec(), model.name)
            return service.classifier.diff(other, on=vectors)
        except EverkenError as error:
            raise EverkenError(str(error).replace(str(path), model.name)) from error
