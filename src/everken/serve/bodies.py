"""Request bodies: photos as multipart `files`, or embeddings as JSON."""

from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, FailFast, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from everken.errors import printable
from everken.serve import limits
from everken.serve.sizing import check_size
from everken.sources.items import Vectors
from everken.sources.vectors import as_matrix

_NAME_LENGTH = 300
# Otherwise a million wrong values would make a million complaints.
Row = Annotated[list[float], FailFast()]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Embeddings(Strict):
    embeddings: Annotated[list[Row], FailFast()] = Field(
        min_length=1, description="One row per example."
    )


class LabelledEmbeddings(Embeddings):
    label: str | None = Field(None, description="One label for all.")
    labels: list[str] | None = Field(None, description="Or one each.")
    relabel: bool = Field(False, description="Move examples held under another label.")
    skip_bad: bool = Field(False, description="Pass over unusable examples, and list them.")


class Upload(NamedTuple):
    name: str
    data: bytes


class Body(NamedTuple):
    """Either `uploads` or `vectors`, and the other fields by name."""

    uploads: list[Upload]
    vectors: Vectors | None
    fields: dict[str, Any]


def describe(schema: type[Embeddings]) -> dict[str, Any]:
    """The OpenAPI for a route that takes either kind of body."""
    as_json = schema.model_json_schema()
    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    fields = {name: kind for name, kind in as_json["properties"].items() if name != "embeddings"}
    form = {"properties": {"files": files | {"description": "Photos."}, **fields}}
    content = {
        "multipart/form-data": {"schema": {"type": "object", "required": ["files"], **form}},
        "application/json": {"schema": as_json},
    }
    return {"requestBody": {"required": True, "content": content}}


def one_line(errors: Any) -> str:
    """The first of pydantic's complaints, naming the field."""
    where = ".".join(str(part) for part in errors[0]["loc"]) or "body"
    return printable(f"{where}: {errors[0]['msg']}")


async def read_body(request: Request, schema: type[Embeddings]) -> Body:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        if kind == "application/json":
            text = bytearray()  # grown in place, where `request.body()` would hold it twice
            async for block in request.stream():
                text += block
            return await run_in_threadpool(_from_json, text, schema)
        if kind == "multipart/form-data":
            return await _from_form(request, schema)
    except ValidationError as error:
        raise HTTPException(422, one_line(error.errors())) from error
    raise HTTPException(415, "send photos as multipart `files`, or embeddings as application/json")


def _from_json(text: bytearray, schema: type[Embeddings]) -> Body:
    check_size(text)
    parsed = schema.model_validate_json(text)
    values = as_matrix(parsed.embeddings, "embeddings")
    vectors = Vectors("embeddings", values, [None] * len(values))
    return Body([], vectors, parsed.model_dump(exclude={"embeddings"}))


async def _from_form(request: Request, schema: type[Embeddings]) -> Body:
    try:
        form = await request.form(max_files=limits.FILES, max_fields=limits.FILES + 8)
    except HTTPException as error:
        if error.detail.startswith("Too many"):
            raise HTTPException(413, f"more than the limit of {limits.FILES} files") from error
        raise
    except (ValueError, LookupError) as error:
        raise HTTPException(400, "the multipart body is malformed") from error
    try:
        files = form.getlist("files")
        photos = [file for file in files if isinstance(file, UploadFile)]
        if not photos or len(photos) != len(files):
            raise HTTPException(422, "files: attach one or more photos as file uploads")
        given = {name: form.getlist(name) if name == "labels" else form[name] for name in form}
        del given["files"]
        fields = schema.model_validate(given | {"embeddings": [[]]}, strict=False)
        uploads = [
            Upload(printable(photo.filename or "upload")[-_NAME_LENGTH:], await photo.read())
            for photo in photos
        ]
        return Body(uploads, None, fields.model_dump(exclude={"embeddings"}))
    finally:
        await form.close()
