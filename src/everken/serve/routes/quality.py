"""Routes that say how good the model is, and could be, and that publish it."""

from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from everken.encoders import can_be_tuned
from everken.inference.decide import requirement_of
from everken.inference.learning_curve import MOST_EXAMPLES, held_out_curve
from everken.inference.results import LearningStep, Requirement
from everken.model.load import to_audit
from everken.model.publish import caution, without_examples
from everken.serve.notes import collecting
from everken.serve.routes.access import Reader
from everken.serve.routes.listing import copy_of

router = APIRouter()
_PRECISIONS = (0.7, 0.75, 0.8, 0.85, 0.9, 0.92, 0.94, 0.95, 0.96, 0.97, 0.98, 0.99, 0.995)


@dataclass(frozen=True)
class Outlook:
    """What the model would answer under each of several `precisions`, and its accuracy on held-out
    examples with fewer taught. A tuned model's `curve` is that of its untuned encoder."""

    precisions: list[Requirement]
    curve: list[LearningStep]
    tunable: bool


@router.get("/v1/outlook")
def outlook(service: Reader) -> Outlook:
    """The share answered at each precision, and the learning curve."""
    with service.model.reading() as tables:
        fitted = service.model.fitted(tables)
        untuned, taught = to_audit(tables, fitted, MOST_EXAMPLES)
    precisions = sorted({*_PRECISIONS, *(fitted.requirement or ())[:1]})
    expected = [requirement_of(fitted, precision) for precision in precisions]
    curve, tunable = held_out_curve(untuned, taught), can_be_tuned(fitted.spec.untuned())
    return Outlook(list(filter(None, expected)), curve, tunable)


@router.get("/v1/published", response_class=StreamingResponse)
def published(service: Reader) -> Response:
    """A model that gives the same answers, and holds no example."""
    service.model.require_examples()
    return copy_of(without_examples(service.model)[1], f"{service.path.stem}-published.ken")


@router.get("/v1/published/notes")
def cautions(service: Reader) -> dict[str, list[str]]:
    """The `notes` that `everken publish` would give."""
    with collecting() as notes:
        caution(service.model.fitted())
    return {"notes": notes}
