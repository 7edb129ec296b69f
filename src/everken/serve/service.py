"""The model as the server uses it. Every method blocks, and is called off the event loop."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from everken.classifier import Classifier, parts_of
from everken.embed.job import Job
from everken.encoders import EncoderSpec
from everken.errors import BadExample, EverkenError, NotFound, TooLarge, cause, printable
from everken.inference.fitted import FittedModel
from everken.inference.predict import Question, predictions
from everken.model.neighbours import nearest
from everken.model.verify import spec_of
from everken.results import Lesson, Prediction, example_id
from everken.serve import limits, pictures
from everken.serve.bodies import Body, Expectation, LabelledExamples, about_the_request
from everken.serve.inbox import Inbox
from everken.serve.metrics import Metrics
from everken.serve.notes import collecting
from everken.serve.starting import Starter
from everken.serve.thumbnails import Thumbnails
from everken.serve.tuning import Tuner
from everken.serve.uploads import Upload, unpacked
from everken.sources.items import Item, Text, Vectors, digest_of
from everken.sources.labels import normalised
from everken.sources.modalities import file_modality, require_kind
from everken.sources.reading import Purpose, Reading
from everken.store.cache import EmbeddingCache
from everken.store.rows import Rows


@dataclass
class Taught(Lesson):
    """A lesson, with each input's id, the id of each class named, and any warnings."""

    ids: list[str] = field(default_factory=list)
    class_ids: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class _UnchangingCache(EmbeddingCache):
    def put(self, digest: bytes, encoder: str, embedding: np.ndarray) -> None:
        """A read-only server keeps nothing of what it is sent."""


class Service:
    def __init__(
        self,
        classifier: Classifier,
        *,
        read_only: bool,
        thumbnails: bool,
        show_examples: bool = False,
        picture_folders: Sequence[Path] = (),
    ) -> None:
        assert classifier.path is not None
        self.classifier = classifier
        self.model, self.embedder = parts_of(classifier)
        with self.model.reading() as tables:
            if show_examples or picture_folders:
                self.model.refuse_if_published(tables)
            self.open_to_all = read_only and not show_examples
            """It needs no token. A published model alone does not make it so."""
            self.read_only = read_only = read_only or tables.published
        self.public = read_only and not show_examples
        """It gives only predictions and class names."""
        if read_only:
            self.embedder.cache = _UnchangingCache.shared()
        self.path: Path = classifier.path
        self.had_model = self.model.spec() is not None
        """The model has been seen, so it is no new one that is yet to be written."""
        self.thumbnails = Thumbnails(self.path) if thumbnails else None
        self.picture_folders = [Path(os.path.realpath(folder)) for folder in picture_folders]
        self.inbox, self.starter = (
            Inbox(self.model, self.embedder),
            Starter(self.model, self.embedder),
        )
        self.metrics, self.tuner = Metrics(), Tuner(classifier)
        self.embedder.observe_batch = self.metrics.batch.observe
        if not read_only:
            self._narrow_side_folders()

    def warm_up(self) -> None:
        """Load the encoder now, so that a wrong one stops the start and no request waits."""
        if spec := self.embedder.spec():
            self.embedder.choice.open(spec).load()

    @property
    def reads(self) -> str | None:
        return spec.reads if (spec := self.embedder.spec()) else None

    def reading(self, purpose: Purpose, labels_given: bool = False) -> Reading:
        return Reading(
            purpose, self.reads, labels_given=labels_given, remembered=self.model.columns
        )

    def health_problem(self) -> str | None:
        """In words that anyone may read."""
        try:
            with self.model.reading() as tables:
                exists = spec_of(tables) is not None
                tables.counts()
                tables.listing(None, 0, 1)
        except (EverkenError, OSError):
            return "the model file cannot be read"
        self.had_model |= exists
        return "the model file is gone" if self.had_model and not exists else None

    @contextmanager
    def expecting(self, expect: Expectation) -> Iterator[None]:
        """Every change is made inside this."""
        classes = {normalised(label): id_ for label, id_ in expect.classes.items()}
        sizes = {normalised(label): size for label, size in expect.sizes.items()}
        with self.model.expecting(classes, expect.examples, sizes):
            yield
        self.had_model = True
        self._narrow_side_folders()

    def _narrow_side_folders(self) -> None:
        for folder in (self.inbox.folder, Thumbnails(self.path)):
            folder.narrow()

    def class_ids(self, *labels: str) -> dict[str, int]:
        """By each label as it was given."""
        ids = self.model.class_ids()
        return {label: ids[clean] for label in labels if (clean := normalised(label)) in ids}

    def class_id(self, label: str) -> int | None:
        return self.class_ids(label).get(label)

    def inputs(
        self, body: Body[Any], purpose: Purpose = "predict", labels_given: bool = False
    ) -> Vectors | list[Item]:
        """A body's examples, for a verb of the classifier."""
        reading = self.reading(purpose, labels_given)
        examples = unpacked(body.uploads, reading)
        return body.vectors or [*body.texts, *(_within_limits(reading.reads, e) for e in examples)]

    def to_predict(
        self, reads: str, uploads: Sequence[Upload], texts: Sequence[Text] = ()
    ) -> list[Item]:
        reading = Reading("predict", reads, remembered=self.model.columns)
        examples = [*texts, *unpacked(uploads, reading)]
        if len(examples) > limits.ROWS:
            raise TooLarge(f"more than the limit of {limits.ROWS} examples to predict")
        if not examples:
            raise BadExample("the files hold no examples")
        return examples

    def embedded(
        self,
        examples: Vectors | Sequence[Item],
        stored: EncoderSpec | None = None,
        on_bad: Callable[[BadExample], None] | None = None,
    ) -> Iterator[Rows]:
        """Ahead of any lesson's examples. Nothing of them is kept on disk."""
        spec = self.embedder.spec(stored) or self.model.require_spec()
        job = Job(caches="nothing", urgent=True, on_bad=on_bad)
        if isinstance(examples, Vectors):
            return self.embedder.embed(spec, [examples], job)
        with about_the_request():
            for example in examples:
                require_kind(spec.reads, example, str(example.source))
        return self.embedder.embed(spec, (_within_limits(spec.reads, e) for e in examples), job)

    def predict(
        self, fitted: FittedModel, examples: Vectors | Sequence[Item], question: Question
    ) -> list[Prediction]:
        """One for each example. An unusable one keeps its place, unless all are unusable."""
        chunks: list[Rows] = []
        errors: dict[int, BadExample] = {}

        def note(error: BadExample) -> None:
            errors[len(errors) + sum(len(rows.labels) for rows in chunks)] = error

        for rows in self.embedded(examples, fitted.spec, note):
            chunks.append(rows._replace(texts=None))  # the client has them already
        if not chunks:
            raise errors[0]
        joined = chunks if len(chunks) == 1 else [Rows.joined(chunks)]
        found = list(predictions(fitted, joined, question, partial(nearest, self.model)))
        for n, error in errors.items():
            source = examples.source_of(n) if isinstance(examples, Vectors) else examples[n].source
            found.insert(n, Prediction.unread(printable(str(source)), printable(str(error))))
        return found

    def learn(self, body: Body[LabelledExamples]) -> Taught:
        fields = body.fields
        labels = fields.label if fields.labels is None else fields.labels
        reading = self.reading("learn", labels_given=labels is not None)
        own_labels = any(upload.holds_examples(reading.reads) for upload in body.uploads)
        if (labels is None and not own_labels) or None not in (fields.label, fields.labels):
            raise EverkenError("give either one `label` for all, or `labels`, one each")
        options = fields.model_dump(include={"relabel", "skip_bad", "message"})
        with collecting() as notes:
            inputs = body.vectors or [*body.texts, *unpacked(body.uploads, reading)]
            taught = self.teach(inputs, labels, fields.expect, **options)
        return replace(taught, notes=notes)

    def teach(
        self,
        inputs: Vectors | Sequence[Item],
        labels: str | list[str] | None,
        expect: Expectation,
        **options: Any,
    ) -> Taught:
        """`Classifier.learn`, keeping a thumbnail of each photo."""
        thumbnails: dict[bytes, bytes] = {}
        if isinstance(inputs, Vectors):
            digests = list(map(inputs.digest_of, range(len(inputs.values))))
        else:
            digests, reads = [], self.reads
            inputs = [_examined(reads, one, digests, thumbnails) for one in inputs]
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
                    if jpeg := pictures.make_picture(self.reads, data, row.source):
                        return jpeg
        raise NotFound("this example has no thumbnail")


def _within_limits(reads: str | None, example: Item) -> Item:
    """The example, which will refuse to load if it is past the server's limit on pixels."""
    if isinstance(example, Text):
        return example

    def load() -> bytes:
        file_modality(reads).require_within(data := example.load(), example.source, limits.PIXELS)
        return data

    return replace(example, load=load)


def _examined(
    reads: str | None, example: Item, digests: list[bytes], thumbnails: dict[bytes, bytes]
) -> Item:
    """Note its digest and make its thumbnail. A bad photo raises when it is loaded again, so that
    the lesson refuses or skips it like any other."""
    if isinstance(example, Text):
        with suppress(UnicodeEncodeError):
            digests.append(example.digest)
        return example
    try:
        digests.append(digest_of(data := example.load()))
        if jpeg := pictures.make_picture(reads, data, example.source):
            thumbnails[digests[-1]] = jpeg
    except BadExample as error:
        return replace(example, load=partial(_raise, error))
    return example


def _raise(error: BadExample) -> None:
    raise error
