"""All of the API that a public server has: predictions and class names.

Any other server has wider versions of these routes, which build on the functions here.
"""

import base64
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic.json_schema import SkipJsonSchema
from starlette.concurrency import run_in_threadpool

from everken import results
from everken.errors import BadExample
from everken.inference.decide import DEFAULT_REJECT_RATE
from everken.inference.predict import Question
from everken.model.expecting import class_ids
from everken.model.verify import spec_of
from everken.serve import offers, pictures
from everken.serve.bodies import Body, Examples, about_the_request, openapi_body, read_body
from everken.serve.routes.access import Reader
from everken.serve.service import Service
from everken.sources.items import Item, Media
from everken.sources.labels import UNKNOWN

router = APIRouter()
TAKES_EXAMPLES = openapi_body(Examples)
_VERDICT_LABELS = 3
_REFUSAL = "the server is read-only, and gives only predictions and class names"


@dataclass(frozen=True, kw_only=True)
class Prediction(results.Prediction):
    """Act on `answer`, which is null for an example that is `unknown`, or `unsure` under a required
    precision. `label` is the best class even then. `unknown` and `familiarity` are null while there
    are too few examples to calibrate. An example that cannot be read has an `error` instead."""

    answer: str | None  # again, since the schema leaves out a field that is derived
    label: str | None  # type: ignore[assignment]
    probability: float | None  # type: ignore[assignment]
    revision: SkipJsonSchema[None] = None


@dataclass(frozen=True)
class Predictions:
    """`revision` names the state of the model that answered."""

    predictions: list[Prediction]
    revision: str


@dataclass(frozen=True)
class ClassNames:
    """`classes` maps each label to its number of examples."""

    read_only: bool
    classes: dict[str, int]
    examples: int
    head: str | None
    width: int | None
    class_ids: dict[str, int]


@dataclass(frozen=True)
class PublicState:
    """`classes` is null if the revision is unchanged."""

    public: bool
    read_only: bool
    revision: str
    reads: str | None
    classes: list[offers.NamedClass] | None


@dataclass(frozen=True)
class PublicVerdict(offers.Opinion):
    """`picture` is the photo that was sent, as a data URL. In a long input, `window` is the part
    that decided, which the picture frames."""

    picture: str | None
    revision: str | None


async def _question(
    top: Annotated[int, Query(ge=1, le=100, description="How many labels to list.")] = 3,
    reject_rate: Annotated[
        float, Query(description="Share of taught-class examples that may be called unknown.")
    ] = DEFAULT_REJECT_RATE,
    coverage: Annotated[
        float | None, Query(description="Add a set that holds the true label this often.")
    ] = None,
) -> Question:
    with about_the_request():
        return Question(top, reject_rate, coverage)


Asked = Annotated[Question, Depends(_question)]
Since = Annotated[str | None, Query(description="The revision last seen.")]


@router.post("/v1/predict", response_model=Predictions, openapi_extra=TAKES_EXAMPLES)
async def predict(
    request: Request,
    service: Reader,
    question: Asked,
    explain: Annotated[bool, Query(include_in_schema=False)] = False,
) -> Response:
    """One prediction per example, in order, with the fields of `everken predict`."""
    if explain:
        raise HTTPException(403, f"explain: {_REFUSAL}")
    body = await read_body(request, Examples)
    return await run_in_threadpool(predictions, service, body, question)


def predictions(service: Service, body: Body[Examples], question: Question) -> Response:
    fitted = service.model.fitted()  # an empty model is refused before anything is encoded
    if body.vectors and (width := body.vectors.values.shape[1]) != fitted.spec.dim:
        raise BadExample(f"embeddings of width {width}, but the model's have {fitted.spec.dim}")
    if question.coverage is not None:
        calibration = fitted.calibration
        with about_the_request():
            calibration.set_sizes(np.empty((0, len(fitted.labels))), question.coverage)
    examples = body.vectors or service.to_predict(fitted.spec.reads, body.uploads, body.texts)
    service.metrics.count(answers := service.predict(fitted, examples, question))
    found = [one.to_dict() for one in answers]
    return JSONResponse({"predictions": found, "revision": fitted.revision})


@router.get("/v1/classes")
def class_names(service: Reader) -> ClassNames:
    """The classes, with their counts and ids."""
    with service.model.reading() as tables:
        spec, counts = spec_of(tables), tables.counts()
        return ClassNames(
            read_only=service.read_only,
            classes=counts,
            examples=sum(counts.values()),
            head=tables.settings.get("head"),
            width=spec.dim if spec else None,
            class_ids=class_ids(tables),
        )


@router.get("/v1/state")
def state(service: Reader, since: Since = None) -> PublicState:
    """All that the page polls for."""
    with service.model.reading() as tables:
        revision, spec, classes = tables.settings.get("revision", "new"), spec_of(tables), None
        if revision != since:
            classes = [offers.NamedClass(id_, label) for label, id_ in class_ids(tables).items()]
            classes = [one for one in classes if one.label != UNKNOWN]
    return PublicState(True, True, revision, spec.reads if spec else None, classes)


@router.post("/v1/verdict", openapi_extra=TAKES_EXAMPLES)
async def verdict(request: Request, service: Reader) -> PublicVerdict:
    """A prediction for one photo or text, with what is needed to show it."""
    example = only_example(await read_body(request, Examples))
    return await run_in_threadpool(judged, service, example)


def only_example(body: Body[Examples]) -> Item:
    examples: list[Item] = [*body.texts, *(upload.photo() for upload in body.uploads)]
    if len(examples) != 1:
        raise BadExample("send one photo or one text")
    return examples[0]


def judged(service: Service, example: Item) -> PublicVerdict:
    fitted, picture = service.model.fitted_if_any(), None
    (rows,) = service.embedded([example], fitted.spec if fitted else None)
    (opinion,) = offers.opinions(fitted, service.model.class_ids(), rows, _VERDICT_LABELS)
    if isinstance(example, Media):
        data, frame = example.load(), opinion.window
        if jpeg := pictures.make_picture(service.reads, data, example.source, True, frame):
            picture = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    revision = fitted.revision if fitted else None
    return PublicVerdict(**vars(opinion), picture=picture, revision=revision)


@router.api_route("/v1/{rest:path}", methods=["GET", "POST", "DELETE"], include_in_schema=False)
async def anything_else() -> None:
    raise HTTPException(403, _REFUSAL)
