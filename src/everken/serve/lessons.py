"""Teaching what clients send: in one request, in many that land together, or from the inbox."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from everken.classifier import founding_of
from everken.embed.job import Job
from everken.errors import BadExample, Conflict, EverkenError, NotFound, cause, counted
from everken.model.staging import Spool
from everken.model.teach import Draft
from everken.results import Lesson, example_id
from everken.serve import limits, pictures
from everken.serve.bodies import Body, Expectation, LabelledExamples, LessonPart
from everken.serve.callers import caller
from everken.serve.notes import collecting
from everken.serve.service import Service
from everken.serve.telling import noun_of
from everken.serve.uploads import unpacked
from everken.sources.items import Item, Text, Vectors, digest_of
from everken.sources.labels import clean_label


@dataclass
class Taught(Lesson):
    """A lesson, with each input's id, the id of each class named, and any warnings."""

    ids: list[str] = field(default_factory=list)
    class_ids: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass
class Labelled(Taught):
    """`disputed` has the items that were left, since they have another label by now."""

    disputed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Received:
    """`skipped` has a line for each file or example of this part that is unusable."""

    skipped: list[str]
    notes: list[str]


class _Examiner:
    """Notes each example's digest, and makes the thumbnails to keep once the lesson has landed."""

    def __init__(self, service: Service) -> None:
        self._service, self._reads, self._spool = service, service.reads, Spool(service.path)
        self._thumbnails: dict[bytes, tuple[int, int]] = {}
        self.digests: list[bytes] = []

    def close(self) -> None:
        self._spool.close()

    def examined(self, example: Item) -> Item:
        """A bad photo raises when it is loaded again, so the lesson skips it like any other."""
        if isinstance(example, Text):
            with suppress(UnicodeEncodeError):
                self.digests.append(example.digest)
            return example
        try:
            self.digests.append(digest_of(data := example.load()))
            if jpeg := pictures.make_picture(self._reads, data, example.source):
                self._thumbnails[self.digests[-1]] = self._spool.append(jpeg)
        except BadExample as error:
            return replace(example, load=partial(_raise, error))
        return example

    def keep_thumbnails(self) -> None:
        if not ((folder := self._service.thumbnails) and (digests := [*self._thumbnails])):
            return
        try:
            for digest, place in self._thumbnails.items():
                folder.put(example_id(digest), self._spool.read(*place))
            # Some may have been skipped, or forgotten since the lesson landed.
            for digest, held in zip(digests, self._service.model.is_taught(digests), strict=True):
                if not held:
                    folder.remove(example_id(digest))
        except OSError as error:
            logging.getLogger("uvicorn.error").warning("No thumbnail kept: %s", cause(error))


def _raise(error: BadExample) -> None:
    raise error


def learn(service: Service, body: Body[LabelledExamples]) -> Taught:
    fields = body.fields
    labels = fields.label if fields.labels is None else fields.labels
    reading = service.reading("learn", labels is not None, fields)
    own_labels = any(upload.holds_examples(reading.reads) for upload in body.uploads)
    if (labels is None and not own_labels) or None not in (fields.label, fields.labels):
        raise EverkenError("give either one `label` for all, or `labels`, one each")
    options = fields.model_dump(include={"relabel", "skip_bad", "message"})
    with collecting() as notes:
        inputs = body.vectors or [*body.texts, *unpacked(body.uploads, reading)]
        taught = _teach(service, inputs, labels, fields.expect, **options)
    return replace(taught, notes=notes)


def _teach(
    service: Service,
    inputs: Vectors | Sequence[Item],
    labels: str | list[str] | None,
    expect: Expectation,
    remarks: Sequence[str] = (),
    **options: Any,
) -> Taught:
    with closing(_Examiner(service)) as examiner:
        if isinstance(inputs, Vectors):
            examiner.digests += map(inputs.digest_of, range(len(inputs.values)))
        else:
            inputs = list(map(examiner.examined, inputs))
        with service.expecting(expect) as action:
            lesson = service.classifier.learn(inputs, labels, **options)
            action.remarks += [*_known(lesson, examiner), *remarks]
            examiner.keep_thumbnails()
    named = [labels] if isinstance(labels, str) else labels or lesson.added
    ids = list(map(example_id, examiner.digests))
    return Taught(**vars(lesson), ids=ids, class_ids=service.class_ids(*named))


def _known(lesson: Lesson, examiner: _Examiner) -> list[str]:
    """Remarks on what the model held before."""
    new, is_one = sum(lesson.added.values()), len(set(examiner.digests)) == 1
    remarks = []
    if not new:
        remarks.append(f"{'It' if is_one else 'They'} had that label already.")
    elif lesson.already_known:
        remarks.append(f"{new:,} {'was' if new == 1 else 'were'} new.")
    if twice := len(lesson.conflicts):
        remarks.append(f"{'It' if is_one else f'{twice:,} of them'} had another label too.")
    return remarks


def label_items(
    service: Service,
    ids: Sequence[str],
    label: str,
    declined: Sequence[str],
    expect: Expectation,
    message: str | None,
) -> Labelled:
    """Teach the items that still can be. One that has this very label already is taught again, so
    that it keeps the label if the colleague who gave it undoes theirs."""
    inbox, label, noun = service.inbox, clean_label(label), noun_of(service.reads)
    service.loans.note_activity(caller().tab)
    with service.labelling:
        items, held = inbox.folder.contents().items, service.model.labels_of(ids)
        gone = [id_ for id_ in ids if id_ not in items]
        disputed = [i for i in ids if i in items and i in held and label not in held[i]]
        if not (open_ := [id_ for id_ in ids if id_ in items and id_ not in disputed]):
            if not disputed:
                raise NotFound(f"the inbox has no item with the id {gone[0]!r}")
            raise Conflict(f"that example is now labelled {held[disputed[0]][0]!r}")
        reasons = {"with another label by now": disputed, "that the inbox no longer has": gone}
        left = [f"Left {counted(len(some), noun)} {why}." for why, some in reasons.items() if some]
        # A command or another server may be labelling too.
        examples = expect.examples | {id_: None for id_ in open_ if id_ not in held}
        expect = expect.model_copy(update={"examples": examples})
        taught = _teach(service, inbox.examples(open_), label, expect, left, message=message)
    if taught.change:
        inbox.decline(declined, taught.change)
    taught.skipped += [f"the inbox has no item with the id {id_!r}" for id_ in gone]
    return Labelled(**vars(taught), disputed=disputed)


class _Upload:
    def __init__(self, service: Service) -> None:
        if (spec := service.embedder.spec()) is None:
            raise Conflict("the model has no encoder yet")
        self.draft = Draft(service.model, service.embedder, founding_of(service.classifier, spec))
        self.examiner, self.lock = _Examiner(service), threading.Lock()
        self.parts: list[Received] = []
        self.columns: dict[str, list[str]] = {}
        self.landed: Taught | None = None
        self.touched = time.monotonic()

    def close(self) -> None:
        with self.lock:
            self.draft.close()
            self.examiner.close()


class Uploads:
    """Lessons that arrive in parts. Nothing of one is in the model, or has a name on any disk,
    until it lands. Sending a part or the landing again does no harm."""

    def __init__(self, service: Service) -> None:
        self._service, self._lock = service, threading.Lock()
        self._uploads: dict[str, _Upload] = {}

    def receive(self, token: str, number: int, body: Body[LessonPart]) -> Received:
        service, fields = self._service, body.fields
        if not body.uploads or (fields.labels and len(fields.labels) != len(body.uploads)):
            raise EverkenError("send `files`, and either no `labels` or one for each")
        with self._using(token, parts=number, begin=not number) as upload, collecting() as notes:
            if number < len(upload.parts):
                return upload.parts[number]
            if upload.landed:
                raise Conflict("that lesson has been taught already")
            examples: list[Item] = []
            first = len(skipped := upload.draft.skipped)
            for place, file in enumerate(body.uploads):
                label = fields.labels[place] if fields.labels else ""
                reading = service.reading("learn", bool(label), fields)
                try:
                    found = unpacked([file], reading)
                except BadExample as error:
                    skipped.append(str(error))
                    continue
                examples += (replace(one, label=label) if label else one for one in found)
                upload.columns |= reading.taken
            job = Job(skip_bad=True, needs_labels=True, caches="all", teaches=True)
            upload.draft.gather(map(upload.examiner.examined, examples), job)
            upload.parts.append(Received(skipped[first:], notes))
            return upload.parts[-1]

    def land(self, token: str, parts: int, expect: Expectation, message: str | None) -> Taught:
        with self._using(token, parts) as upload, collecting() as notes:
            if upload.landed is None:
                with self._service.expecting(expect) as action:
                    lesson = upload.draft.land(message, columns=upload.columns)
                    action.remarks += _known(lesson, upload.examiner)
                    upload.examiner.keep_thumbnails()
                upload.landed = Taught(**vars(lesson), notes=notes)
                upload.draft.close()
                upload.examiner.close()
            return upload.landed

    def cancel(self, token: str) -> None:
        with self._lock:
            upload = self._uploads.pop(token, None)
        if upload:
            upload.close()

    def close(self) -> None:
        for token in list(self._uploads):
            self.cancel(token)

    @contextmanager
    def _using(self, token: str, parts: int, begin: bool = False) -> Iterator[_Upload]:
        """The upload, provided that so many of its parts have come."""
        with self._lock:
            if begin and token not in self._uploads:
                self._uploads[token] = _Upload(self._service)
            if upload := self._uploads.get(token):
                upload.touched = time.monotonic()
            by_worth = sorted(self._uploads.items(), key=lambda p: (not p[1].landed, p[1].touched))
        for place, (other, one) in enumerate(reversed(by_worth)):
            if place >= limits.DRAFTS or time.monotonic() - one.touched > limits.DRAFT_SECONDS:
                self.cancel(other)
        if upload:
            with upload.lock:
                if self._uploads.get(token) is upload and len(upload.parts) >= parts:
                    yield upload
                    return
        raise NotFound("the server no longer has the first part of this upload")
