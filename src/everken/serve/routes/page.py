"""Routes that exist for the page's sake."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool

from everken.errors import TooLarge
from everken.model.expecting import class_ids
from everken.model.names import descriptions
from everken.model.verify import spec_of
from everken.results import example_id
from everken.serve import limits, offers
from everken.serve.actions import Account
from everken.serve.bodies import (
    Examples,
    Strict,
    file_field,
    files_field,
    openapi_form,
    read_body,
    read_file_and_others,
)
from everken.serve.callers import caller
from everken.serve.inbox import InboxStatus
from everken.serve.previews import Preview, preview
from everken.serve.routes.access import Reader, Writer
from everken.serve.routes.public import TAKES_EXAMPLES, PublicVerdict, Since, judged, only_example
from everken.serve.service import Service
from everken.serve.starting import Start
from everken.serve.tuning import TuningJob
from everken.serve.uploads import Plan, plan_folders
from everken.sources.items import Item, digest_of
from everken.sources.tables import LIST_SUFFIXES

router = APIRouter()
_FORM_OVERHEAD = 2**16


@dataclass(frozen=True)
class ListedClass(offers.NamedClass):
    count: int
    description: str | None


@dataclass(frozen=True)
class UploadLimits:
    """A file with one of the `list_suffixes` may hold its folder's labels."""

    file_bytes: int
    list_suffixes: list[str]


@dataclass(frozen=True)
class Undoable(Account):
    action: str


@dataclass(frozen=True)
class State:
    """`start` is null once there is an encoder, and `classes` if the revision is unchanged.

    `actions` says how those that were asked for stand, and `undoable` is the tab's last that does.
    `tuned` is what the model's tuning measured, and `tuning` the server's latest job.
    """

    name: str
    identity: str
    last_change: int
    read_only: bool
    revision: str
    reads: str | None
    reads_names: bool
    classes: list[ListedClass] | None
    start: Start | None
    inbox: InboxStatus
    limits: UploadLimits
    actions: dict[str, Account]
    undoable: Undoable | None
    precision: float | None
    tuned: dict[str, Any] | None
    tuning: TuningJob


@dataclass(frozen=True)
class Verdict(PublicVerdict):
    """`picture` is a data URL, and `holders` are the classes that were taught this example."""

    id: str
    holders: list[offers.NamedClass]


class Starting(Strict):
    purpose: Literal["things", "textures", "text", "languages"]


@router.get("/v1/state")
def state(
    service: Reader,
    since: Since = None,
    actions: Annotated[str, Query(description="This tab's tokens, with commas between.")] = "",
    labelling: Annotated[bool, Query(description="The tab still shows its items.")] = False,
) -> State:
    """All that the page polls for."""
    who, inbox, job = caller(), service.inbox, service.tuner.job
    if labelling:
        service.loans.note_presence(who.tab)
    own = service.journal.of(who)  # first, so that the history has all of their changes
    with service.history() as history:
        tables = history.tables
        revision, spec, classes = tables.settings.get("revision", "new"), spec_of(tables), None
        if revision != since:
            words, ids = descriptions(tables), class_ids(tables)
            classes = [
                ListedClass(ids[one.label], one.label, one.examples, words.get(one.label))
                for one in tables.existing()
            ]
        asked = own.keys() & actions.split(",")
        accounts = {one: told for one in asked if (told := own[one].account(history, inbox))}
        last = service.journal.last_standing(who, history, inbox)
        identity, requirement = history.identity, tables.part("requirement") or {}
        tuned = tables.part("tuning")
    service.had_model |= spec is not None
    spec = spec or service.embedder.spec()
    return State(
        name=service.path.name,
        identity=identity,
        last_change=next(reversed(history.entries), 0),
        read_only=service.read_only,
        revision=revision,
        reads=spec.reads if spec else None,
        reads_names=bool(spec and spec.reads_names),
        classes=classes,
        start=None if spec else service.starter.status(),
        inbox=inbox.status(),
        limits=UploadLimits(limits.BODY_BYTES - _FORM_OVERHEAD, list(LIST_SUFFIXES)),
        actions=accounts,
        undoable=Undoable(**vars(last[1]), action=last[0]) if last else None,
        precision=requirement.get("precision"),
        tuned=tuned,
        tuning=job,
    )


@router.post("/v1/start")
def start(body: Starting, service: Writer) -> Start:
    """Give a new model the encoder for its purpose. `/v1/state` shows the progress."""
    service.starter.begin(body.purpose)
    return service.starter.status()


@router.post("/v1/verdict", openapi_extra=TAKES_EXAMPLES)
async def verdict(request: Request, service: Reader) -> Verdict:
    """A prediction for one photo or text, with what is needed to show and to correct it."""
    example = only_example(await read_body(request, Examples))
    return await run_in_threadpool(_verdict, service, example)


def _verdict(service: Service, example: Item) -> Verdict:
    shown, id_ = judged(service, example), example_id(digest_of(example.load()))
    ids = service.model.class_ids()
    held = [label for label in service.model.holders([id_]).labels if label in ids]
    holders = [offers.NamedClass(ids[label], label) for label in held]
    return Verdict(**vars(shown), id=id_, holders=holders)


@router.post(
    "/v1/plan",
    openapi_extra=openapi_form(
        "paths",
        paths=file_field("Each file's path, from its folder's name on, with NULs between them."),
        files=files_field("Those of the files that may hold labels."),
    ),
)
async def plan(
    request: Request,
    service: Writer,
    labelled: Annotated[bool, Query(description="False for a pile, as for the inbox.")] = True,
) -> Plan:
    """Which files of a client's folders to upload, and as what. No path is opened here."""
    paths, label_files = await read_file_and_others(request, "paths")
    if paths.data.count(0) >= limits.UNPACKED:
        raise TooLarge(f"more than the limit of {limits.UNPACKED:,} files")
    names = paths.data.decode(errors="replace").split("\0")
    return await run_in_threadpool(plan_folders, names, label_files, labelled, service.reads)


@router.post(
    "/v1/preview", openapi_extra=openapi_form("file", file=file_field("A table or a zip."))
)
async def look_into(request: Request, service: Writer) -> Preview:
    """A table's first rows and likely columns, or a zip's labels. Nothing is kept."""
    file, _ = await read_file_and_others(request, "file")
    return await run_in_threadpool(lambda: preview(file, service.reading("learn")))
