"""The model as the server uses it. Every method blocks, and is called off the event loop."""

import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from everken.classifier import Classifier
from everken.classifier.results import Lesson, example_id
from everken.errors import BadExample, EverkenError, NotFound, cause
from everken.serve import pictures
from everken.serve.batching import Batcher
from everken.serve.bodies import Body, Expectation, LabelledExamples
from everken.serve.inbox import Inbox
from everken.serve.metrics import Metrics
from everken.serve.notes import collecting
from everken.serve.starting import Starter
from everken.serve.uploads import unpacked
from everken.sources.items import Photo, Text, Vectors, digest_of
from everken.sources.labels import normalised
from everken.sources.reading import Purpose, Reading
from everken.store.thumbnails import Thumbnails


@dataclass
class Taught(Lesson):
    """A lesson, with each input's id, the id of each class named, and any warnings."""

    ids: list[str] = field(default_factory=list)
    class_ids: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Service:
    def __init__(
        self,
        classifier: Classifier,
        *,
        read_only: bool,
        thumbnails: bool,
        picture_folders: Sequence[Path] = (),
    ) -> None:
        assert classifier.path is not None
        self.classifier, self.model, self.read_only = classifier, classifier.model, read_only
        self.path: Path = classifier.path
        self.thumbnails = Thumbnails(self.path) if thumbnails else None
        self.picture_folders = [Path(os.path.realpath(folder)) for folder in picture_folders]
        self.inbox, self.starter = Inbox(classifier, self.path), Starter(classifier)
        self.metrics = Metrics()
        self._batchers: dict[str, Batcher] = {}
        self._lock = threading.Lock()

    def warm_up(self) -> None:
        """Load the encoder now, so that a wrong one stops the start and no request waits."""
        if (spec := self.classifier.intake.spec()) and spec.reads != "vectors":
            self.classifier.intake.choice.open(spec).load()

    def reading(self, purpose: Purpose, labels_given: bool = False) -> Reading:
        spec = self.classifier.intake.spec()
        return Reading(purpose, spec.reads if spec else None, labels_given=labels_given)

    def expecting(self, expect: Expectation) -> AbstractContextManager[None]:
        classes = {normalised(label): id_ for label, id_ in expect.classes.items()}
        return self.model.expecting(classes, expect.examples)

    def class_ids(self, *labels: str) -> dict[str, int]:
        """By each label as it was given."""
        ids = self.model.class_ids()
        return {label: ids[clean] for label in labels if (clean := normalised(label)) in ids}

    def class_id(self, label: str) -> int | None:
        return self.class_ids(label).get(label)

    @contextmanager
    def inputs(self, body: Body[Any]) -> Iterator[Any]:
        """A body's unlabelled examples, for a verb of the classifier."""
        with unpacked(body.uploads, self.reading("predict")) as examples:
            yield body.vectors or [*body.texts, *map(_within_limits, examples)]

    def embedded(self, examples: Sequence[Photo | Text]) -> Vectors:
        """Through the encoder with other requests' examples. Nothing of them is kept on disk."""
        intake = self.classifier.intake
        spec = intake.spec() or self.model.require_spec()
        sources = [str(example.source) for example in examples]
        spec.require_reads("text" if isinstance(examples[0], Text) else "photos", sources[0])
        encoder, prepared = intake.choice.open(spec), []
        for example, source in zip(examples, sources, strict=True):
            with pictures.decoding:
                prepared.append(encoder.prepare(_within_limits(example).load(), source))
        with self._lock:
            if spec.cache_key not in self._batchers:
                self._batchers[spec.cache_key] = Batcher(encoder, self.metrics.batch.observe)
        futures = self._batchers[spec.cache_key].submit(prepared)
        values = np.stack([future.result() for future in futures])
        return Vectors("upload", values, [None] * len(values), sources)

    def learn(self, body: Body[LabelledExamples]) -> Taught:
        fields = body.fields
        labels = fields.label if fields.labels is None else fields.labels
        reading = self.reading("learn", labels_given=labels is not None)
        own_labels = any(upload.holds_examples(reading.reads) for upload in body.uploads)
        if (labels is None and not own_labels) or None not in (fields.label, fields.labels):
            raise EverkenError("give either one `label` for all, or `labels`, one each")
        options = fields.model_dump(include={"relabel", "skip_bad", "message"})
        with collecting() as notes, unpacked(body.uploads, reading) as examples:
            inputs = body.vectors or [*body.texts, *examples]
            taught = self.teach(inputs, labels, fields.expect, **options)
        return replace(taught, notes=notes)

    def teach(
        self,
        inputs: Vectors | Sequence[Photo | Text],
        labels: str | list[str] | None,
        expect: Expectation,
        **options: Any,
    ) -> Taught:
        """`Classifier.learn`, keeping a thumbnail of each photo."""
        thumbnails: dict[bytes, bytes] = {}
        if isinstance(inputs, Vectors):
            digests = list(map(inputs.digest_of, range(len(inputs.values))))
        else:
            digests = []
            inputs = [_examined(one, digests, thumbnails) for one in inputs]
        with self.expecting(expect):
            lesson = self.classifier.learn(inputs, labels, **options)
        self._keep(thumbnails)
        named = [labels] if isinstance(labels, str) else labels or lesson.added
        ids = list(map(example_id, digests))
        return Taught(**vars(lesson), ids=ids, class_ids=self.class_ids(*named))

    def _keep(self, thumbnails: dict[bytes, bytes]) -> None:
        if self.thumbnails is None or not thumbnails:
            return
        try:
            for digest, jpeg in thumbnails.items():
                self.thumbnails.put(example_id(digest), jpeg)
            # Some may have been skipped, or forgotten since the lesson landed.
            for digest, held in zip(thumbnails, self.model.is_taught([*thumbnails]), strict=True):
                if not held:
                    self.thumbnails.remove(example_id(digest))
        except OSError as error:
            logging.getLogger("uvicorn.error").warning("No thumbnail kept: %s", cause(error))

    def thumbnail(self, example: str) -> bytes:
        """The one kept when it was taught here, or else one made from its original."""
        if self.thumbnails and (jpeg := self.thumbnails.get(example)):
            return jpeg
        for row in self.model.holders([example]).each() if self.picture_folders else ():
            if data := pictures.original(row.location, row.digest, self.picture_folders):
                with suppress(BadExample):
                    return pictures.make_thumbnail(data, row.source)
        raise NotFound("this example has no thumbnail")


def _within_limits(example: Photo | Text) -> Photo | Text:
    """The example, which will refuse to load if it is past the server's limit on pixels."""
    if isinstance(example, Text):
        return example

    def load() -> bytes:
        pictures.check_pixels(data := example.load(), example.source)
        return data

    return replace(example, load=load)


def _examined(
    example: Photo | Text, digests: list[bytes], thumbnails: dict[bytes, bytes]
) -> Photo | Text:
    """Note its digest and make its thumbnail. A bad photo raises when it is loaded again, so that
    the lesson refuses or skips it like any other."""
    if isinstance(example, Text):
        with suppress(UnicodeEncodeError):
            digests.append(example.digest)
        return example
    try:
        digests.append(digest_of(data := example.load()))
        thumbnails[digests[-1]] = pictures.make_thumbnail(data, example.source)
    except BadExample as error:
        return replace(example, load=partial(_raise, error))
    return example


def _raise(error: BadExample) -> None:
    raise error
