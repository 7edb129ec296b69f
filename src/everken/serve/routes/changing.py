"""Routes that change the model. An answer's `change` is its id in the history, for `undo`."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from everken.embed.job import Job
from everken.errors import EverkenError, NotFound
from everken.inference.results import Requirement
from everken.model.require import require as require_precision
from everken.results import Change
from everken.serve import lessons
from everken.serve.actions import deleted
from everken.serve.bodies import (
    Changing,
    Expectation,
    LabelledExamples,
    Requiring,
    openapi_body,
    read_body,
)
from everken.serve.notes import collecting
from everken.serve.routes.access import Reader, Writer, taking_only
from everken.serve.telling import noun_of, quoted, short_name
from everken.sources.labels import normalised

router = APIRouter()


class Describing(Changing):
    label: str
    text: str | None = Field(None, description="Without it, the class is only created.")


class Relabelling(Changing):
    id: str = Field(description="The example's id.")
    label: str = Field(description="Its right label.")
    old: str | None = Field(None, description="Take it from this class only.")


class Renaming(Changing):
    old: str
    new: str
    merge: bool = Field(False, description="Join the two if `new` exists.")


class Dismissing(Changing):
    id: str = Field(description="The finding's id, from the audit.")


class Undoing(Changing):
    id: int | None = Field(None, description="The change to take back. By default, the last.")


@dataclass(frozen=True)
class Changed:
    """`change` is null if there was nothing to do."""

    change: int | None


@dataclass(frozen=True)
class Described(Changed):
    label: str
    class_id: int | None


@dataclass(frozen=True)
class Moved(Changed):
    id: str
    label: str
    class_id: int | None


@dataclass(frozen=True)
class Renamed(Changed):
    old: str
    new: str
    merge: bool
    class_id: int | None


@dataclass(frozen=True)
class Erased:
    """How many examples went, per class. Forgetting cannot be undone. There are `notes` only if
    more went with them, or if other classes still hold them."""

    forgotten: dict[str, int]
    notes: list[str] | None = None


@dataclass(frozen=True)
class Erasure:
    """What forgetting would erase: examples per class, more that only the history or the sample
    of traffic has, items of the inbox, and perhaps the tuning."""

    examples: dict[str, int]
    from_history: int
    from_inbox: int
    tuning: bool
    fingerprint: str


@dataclass(frozen=True)
class Required:
    """`requirement` is null while no precision is required."""

    requirement: Requirement | None


@dataclass(frozen=True)
class NowRequired(Required, Changed):
    notes: list[str]


def _id(change: Change | None) -> int | None:
    return change.id if change else None


async def _from_query(
    message: Annotated[str | None, Query(description="A note for the history.")] = None,
    expect: Annotated[str, Query(description="An Expectation, as JSON text.")] = "{}",
) -> Changing:
    return Changing(message=message, expect=Expectation.model_validate_json(expect))


InQuery = Annotated[Changing, Depends(_from_query)]
_NOTHING_ELSE = taking_only("label", "message", "expect")


@router.post("/v1/learn", openapi_extra=openapi_body(LabelledExamples))
async def learn(request: Request, service: Writer) -> lessons.Taught:
    """Teach examples, all or none. They are on disk when this answers."""
    body = await read_body(request, LabelledExamples)
    return await run_in_threadpool(lessons.learn, service, body)


@router.post("/v1/describe")
def describe(body: Describing, service: Writer) -> Described:
    """Say in words what a class is, creating it if need be."""
    with service.expecting(body.expect):
        change = service.classifier.describe(body.label, body.text, message=body.message)
    return Described(_id(change), normalised(body.label), service.class_id(body.label))


@router.post("/v1/relabel")
def relabel(body: Relabelling, service: Writer) -> Moved:
    """Move one example to another class."""
    with service.expecting(body.expect):
        change = service.classifier.relabel(body.id, body.label, old=body.old, message=body.message)
    return Moved(_id(change), body.id, normalised(body.label), service.class_id(body.label))


@router.post("/v1/rename")
def rename(body: Renaming, service: Writer) -> Renamed:
    """Rename a class."""
    old, new = normalised(body.old), normalised(body.new)
    with service.expecting(body.expect):
        change = service.classifier.rename(old, new, merge=body.merge, message=body.message)
    return Renamed(_id(change), old, new, body.merge, service.class_id(new))


@router.post("/v1/dismiss")
def dismiss(body: Dismissing, service: Writer) -> Changed:
    """Leave a finding out of every later audit."""
    with service.expecting(body.expect):
        return Changed(_id(service.classifier.dismiss(body.id, message=body.message)))


@router.get("/v1/require")
def requirement(service: Reader) -> Required:
    """The required precision, and the share that the model expects to answer."""
    return Required(service.classifier.requirement())


@router.post("/v1/require", openapi_extra=openapi_body(Requiring))
async def require(request: Request, service: Writer) -> NowRequired:
    """Answer only where a precision holds, judged by held-out examples or a sample of traffic."""
    body = await read_body(request, Requiring)
    fields = body.fields

    def answer() -> NowRequired:
        with service.expecting(fields.expect), collecting() as notes:
            sample = service.inputs(body, "evaluate", labels_given=fields.labels is not None)
            if sample and fields.no_sample:
                raise EverkenError("give a sample or `no_sample`, not both")
            on = sample or ([] if fields.no_sample else None)
            change = require_precision(
                service.model,
                service.embedder,
                fields.precision,
                on,
                fields.labels,
                Job(),
                fields.message,
                {},
            )
            return NowRequired(_id(change), service.classifier.requirement(), notes)

    return await run_in_threadpool(answer)


@router.post("/v1/undo")
def undo(service: Writer, body: Undoing | None = None) -> Change:
    """Take back one change, as if it had never been made. The answer is the undo's own entry."""
    body = body or Undoing.model_validate({})
    with service.expecting(body.expect):
        return service.classifier.undo(body.id, message=body.message)


@router.get("/v1/erasure", dependencies=taking_only("label", "example"))
def erasure(service: Writer, label: str | None = None, example: str | None = None) -> Erasure:
    """What deleting a class, or one example, would erase. Send the `fingerprint` in `expect`."""
    examples = None if example is None else [example]
    with service.expecting(Expectation()):
        gone = service.classifier.forget(label=label, examples=examples, dry_run=True)
    erases_tuning = gone.tuning == "erased"
    return Erasure(dict(gone), gone.from_history, gone.from_inbox, erases_tuning, gone.fingerprint)


@router.delete("/v1/classes", dependencies=_NOTHING_ELSE, response_model_exclude_none=True)
def forget_class(label: str, service: Writer, given: InQuery) -> Erased:
    """Forget a whole class, and its pictures."""
    with service.expecting(given.expect) as action, collecting() as notes:
        gone = service.classifier.forget(label=label, message=given.message)
        action.sentence = deleted(normalised(label), sum(gone.values()), noun_of(service.reads))
        action.remarks += notes
    return Erased(dict(gone), notes or None)


@router.delete("/v1/examples/{id}", dependencies=_NOTHING_ELSE, response_model_exclude_none=True)
def forget_example(
    id: str,
    service: Writer,
    given: InQuery,
    label: Annotated[str | None, Query(description="Only from this class.")] = None,
) -> Erased:
    """Forget one example, and its pictures."""
    names = [short_name(row) for row in service.model.holders([id]).each()]
    with service.expecting(given.expect) as action, collecting() as notes:
        gone = service.classifier.forget(examples=[id], label=label, message=given.message)
        if names and gone:
            action.sentence = f"Forgot {names[0]} from {' and '.join(map(quoted, gone))}."
        action.remarks += notes
    if gone.spared and not (gone or gone.from_history):
        raise NotFound(f"that example is labelled {gone.spared[0].label!r}, not {label!r}")
    return Erased(dict(gone), notes or None)
