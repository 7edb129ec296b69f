"""Request bodies that carry examples: multipart `files`, or JSON `texts` or `embeddings`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, FailFast, Field
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from everken.errors import BadExample, EverkenError, printable
from everken.serve import limits
from everken.serve.sizing import check_size
from everken.serve.uploads import Upload
from everken.sources.items import Text, Vectors
from everken.sources.vectors import as_matrix

_NAME_LENGTH = 300
# Otherwise a million wrong values would make a million complaints.
_Matrix = Annotated[list[Annotated[list[float], FailFast()]], FailFast()]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Expectation(Strict):
    """What the client saw. If any of it is no longer so, the change is refused with 409."""

    classes: dict[str, int | None] = Field(
        default={}, description="Each label's class id, or null if there must be no such class."
    )
    examples: dict[str, str | None] = Field(
        default={}, description="A class that holds each example id, or null if none may hold it."
    )
    sizes: dict[str, int] = Field(default={}, description="Each label's number of examples.")
    erasure: str | None = Field(default=None, description="The `fingerprint` from `/v1/erasure`.")


class Changing(Strict):
    message: str | None = Field(None, description="A note for the history.")
    expect: Expectation = Field(default_factory=Expectation, description="In a form, as JSON text.")


class Examples(Strict):
    optional: ClassVar[bool] = False
    """Whether a JSON body may have none."""

    texts: list[str | None] = Field([], description="One per example. A null is an empty text.")
    embeddings: _Matrix = Field([], description="Or one row per example.")


class Columns(Strict):
    text_column: list[str] | None = Field(None, description="Of an uploaded table. It may repeat.")
    label_column: str | None = None


class Pile(Columns, Examples):
    pass


class LessonPart(Columns, Examples):
    labels: list[str] | None = Field(None, description="One for each file, or empty for its own.")


class LabelledExamples(Changing, Columns, Examples):
    label: str | None = Field(None, description="One label for all.")
    labels: list[str] | None = Field(None, description="Or one each.")
    relabel: bool = Field(False, description="Move examples held under another label.")
    skip_bad: bool = Field(False, description="Pass over unusable examples, and list them.")


class Requiring(Changing, Examples):
    """Any examples are a labelled sample of real traffic, which replaces an earlier one."""

    optional = True
    precision: float | None = Field(description="The share of answers that must be right, or null.")
    labels: list[str] | None = Field(None, description="One for each example of the sample.")
    no_sample: bool = Field(False, description="Go back to judging by held-out examples.")


Fields = TypeVar("Fields", bound=Examples)


class Body(NamedTuple, Generic[Fields]):
    """Examples as exactly one of `uploads`, `texts` and `vectors`, and the other fields."""

    uploads: list[Upload]
    texts: list[Text]
    vectors: Vectors | None
    fields: Fields


def openapi_body(schema: type[Examples]) -> dict[str, Any]:
    """The OpenAPI for a route that takes either kind of body."""
    as_json = schema.model_json_schema(ref_template="#/components/schemas/{model}")
    as_json.pop("$defs", None)
    others = {k: v for k, v in as_json["properties"].items() if k not in Examples.model_fields}
    files = files_field("Photos, or zips of them. For a text model, lists such as a CSV.")
    extra = openapi_form("files", files=files, **others)
    extra["requestBody"]["content"]["application/json"] = {"schema": as_json}
    return extra


def openapi_form(required: str, **fields: Any) -> dict[str, Any]:
    schema = {"type": "object", "required": [required], "properties": fields}
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
    }


def file_field(description: str) -> dict[str, Any]:
    return {"type": "string", "format": "binary", "description": description}


def files_field(description: str) -> dict[str, Any]:
    return {"type": "array", "items": file_field(""), "description": description}


def one_line(errors: Any) -> str:
    """The first of pydantic's complaints, naming the field."""
    where = ".".join(str(part) for part in errors[0]["loc"]) or "body"
    return printable(f"{where}: {errors[0]['msg']}")


@contextmanager
def about_the_request() -> Iterator[None]:
    """Refusals in this block tell only of what the client sent, so a public server may say them."""
    try:
        yield
    except EverkenError as error:
        if type(error) is not EverkenError:
            raise
        raise BadExample(str(error)) from error


async def read_body(request: Request, schema: type[Fields]) -> Body[Fields]:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "application/json":
        text = bytearray()  # grown in place, where `request.body()` would hold it twice
        async for block in request.stream():
            text += block
        return await run_in_threadpool(_from_json, text, schema)
    if kind == "multipart/form-data":
        return await _from_form(request, schema)
    raise HTTPException(415, "send multipart `files`, or `texts` or `embeddings` as JSON")


async def read_file_and_others(request: Request, name: str) -> tuple[Upload, list[Upload]]:
    """A form's one file called `name`, and any `files`."""
    form = await _form(request)
    try:
        if len(main := await _uploads(form, name)) != 1:
            raise HTTPException(422, f"{name}: attach one file")
        return main[0], await _uploads(form, "files")
    finally:
        await form.close()


def _from_json(text: bytearray, schema: type[Fields]) -> Body[Fields]:
    check_size(text)
    fields = schema.model_validate_json(text)
    if schema.optional and not (fields.texts or fields.embeddings):
        return Body([], [], None, fields)
    if bool(fields.texts) == bool(fields.embeddings):
        raise HTTPException(422, "give either `texts` or `embeddings`, with at least one example")
    if fields.texts:
        texts = [Text(one or "", source=f"texts[{n}]") for n, one in enumerate(fields.texts)]
        return Body([], texts, None, fields)
    with about_the_request():
        values = as_matrix(fields.embeddings, "embeddings")
    return Body([], [], Vectors("embeddings", values, [None] * len(values)), fields)


async def _from_form(request: Request, schema: type[Fields]) -> Body[Fields]:
    form = await _form(request)
    try:
        if not (uploads := await _uploads(form, "files")):
            raise HTTPException(422, "files: attach one or more file uploads")
        given: dict[str, Any] = {name: form[name] for name in form if name != "files"}
        if mixed := given.keys() & Examples.model_fields:
            raise HTTPException(422, f"{min(mixed)}: send these in a JSON body")
        given |= {name: form.getlist(name) for name in ("labels", "text_column") if name in given}
        if isinstance(given.get("expect"), str):
            given["expect"] = Expectation.model_validate_json(given["expect"])
        return Body(uploads, [], None, schema.model_validate(given, strict=False))
    finally:
        await form.close()


async def _form(request: Request) -> FormData:
    try:
        return await request.form(max_files=limits.FILES, max_fields=limits.FILES + 8)
    except HTTPException as error:
        if error.detail.startswith("Too many"):
            raise HTTPException(413, f"more than the limit of {limits.FILES} files") from error
        raise
    except (ValueError, LookupError) as error:
        raise HTTPException(400, "the multipart body is malformed") from error


async def _uploads(form: FormData, name: str) -> list[Upload]:
    uploads = []
    for file in form.getlist(name):
        if not isinstance(file, UploadFile):
            raise HTTPException(422, f"{name}: attach these as file uploads")
        uploads.append(
            Upload(printable(file.filename or "upload")[-_NAME_LENGTH:], await file.read())
        )
    return uploads
