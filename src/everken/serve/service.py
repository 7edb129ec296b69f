"""The model as the server uses it. Every method blocks, and is called off the event loop."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from everken.classifier import Classifier, parts_of
from everken.embed.job import Job
from everken.encoders import EncoderSpec
from everken.errors import BadExample, EverkenError, NotFound, TooLarge, printable
from everken.inference.fitted import FittedModel
from everken.inference.predict import Question, predictions
from everken.model import expecting
from everken.model.neighbours import nearest
from everken.model.verify import spec_of
from everken.results import Prediction
from everken.serve import limits, pictures
from everken.serve.actions import Journal, ModelChange
from everken.serve.bodies import Body, Columns, Expectation, about_the_request
from everken.serve.callers import caller
from everken.serve.dealing import Dealer
from everken.serve.inbox import Inbox
from everken.serve.loans import Loans
from everken.serve.metrics import Metrics
from everken.serve.refitting import Refitter
from everken.serve.starting import Starter
from everken.serve.telling import History, Remembered
from everken.serve.thumbnails import Thumbnails
from everken.serve.tuning import Tuner
from everken.serve.uploads import Upload, unpacked
from everken.sources.items import Item, Media, Text, Vectors
from everken.sources.labels import normalised
from everken.sources.modalities import file_modality, require_kind
from everken.sources.reading import Purpose, Reading
from everken.store.cache import EmbeddingCache
from everken.store.rows import Rows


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
        self.metrics, self.tuner = Metrics(), Tuner(self.path)
        self.journal, self.loans, self.labelling = Journal(), Loans(), threading.Lock()
        self.dealer, self.refitter = Dealer(self.inbox, self.loans), Refitter(self.model)
        self._remembered: Remembered | None = None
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

    def reading(
        self,
        purpose: Purpose,
        labels_given: bool = False,
        columns: object = None,
        every_row: bool = False,
    ) -> Reading:
        """`columns` is a body's fields, which may name some."""
        named = columns if isinstance(columns, Columns) else Columns.model_validate({})
        return Reading(
            purpose,
            self.reads,
            text_column=named.text_column,
            label_column=named.label_column,
            labels_given=labels_given,
            remembered=self.model.columns,
            every_row=every_row and self.reads == "text",
        )

    @contextmanager
    def history(self) -> Iterator[History]:
        with self.model.reading() as tables:
            spec = spec_of(tables) or self.embedder.spec()
            history = History(tables, spec.reads if spec else None, self._remembered)
            self._remembered = history.known
            yield history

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
    def expecting(self, expect: Expectation, is_action: bool = True) -> Iterator[ModelChange]:
        """Every change is made inside this, which signs it and lists it among its caller's."""
        who, action = caller(), ModelChange()
        classes = {normalised(label): id_ for label, id_ in expect.classes.items()}
        sizes = {normalised(label): size for label, size in expect.sizes.items()}
        expected = expecting.Expectation(classes, expect.examples, sizes, who.model, expect.erasure)
        signature = expecting.Signature(who.author, logs_repeats=bool(who.tab))
        with (
            expecting.setting(expecting.EXPECTED, expected),
            expecting.setting(expecting.SIGNED, signature),
        ):
            yield action
        if not signature.made:
            return
        action.change, self.had_model = signature.made[-1], True
        if action.change.kind == "forget":  # so that nothing of it stays in memory
            self._remembered = None
            self.dealer.ranker.drop()
        if is_action and who.action:
            with self.model.reading() as tables:
                action.identity = expecting.identity_of(tables)
            self.journal.record(who, action)
        self.refitter.schedule()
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
        self,
        body: Body[Any],
        purpose: Purpose = "predict",
        labels_given: bool = False,
        every_row: bool = False,
    ) -> Vectors | list[Item]:
        """A body's examples, for a verb of the classifier."""
        reading = self.reading(purpose, labels_given, body.fields, every_row)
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

    def inbox_picture(self, id_: str, large: bool = False) -> bytes:
        (example,) = self.inbox.examples([id_])
        if isinstance(example, Media) and (
            jpeg := pictures.make_picture(self.reads, example.load(), example.source, large)
        ):
            return jpeg
        raise NotFound("this item has no picture")

    def thumbnail(self, example: str) -> bytes:
        """The one kept when it was taught here, or else one made from the inbox or an original."""
        if self.thumbnails and (jpeg := self.thumbnails.get(example)):
            return jpeg
        with suppress(NotFound, BadExample):
            return self.inbox_picture(example)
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
