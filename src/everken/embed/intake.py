"""A model with the encoder that a caller chose for it: the way from inputs to rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypedDict

import numpy as np

from everken.embed.encoder_choice import EncoderChoice
from everken.embed.pipeline import Pipeline, Progress, content_of
from everken.encoders import EncoderSpec
from everken.errors import BadExample, EverkenError, warn
from everken.model.model import Model
from everken.model.names import TextEmbeddings, unnamed
from everken.sources.inputs import first_shots, read_inputs
from everken.sources.items import Part, Vectors, digest_of
from everken.sources.reading import Reading
from everken.store.cache import EmbeddingCache
from everken.store.rows import Rows


class ReadingOptions(TypedDict, total=False):
    """How to read a source whose layout leaves a doubt."""

    split: str | None
    path_column: str | None
    text_column: str | None
    label_column: str | None
    label_depth: int | None
    sources: Any


class Intake:
    def __init__(self, model: Model, choice: EncoderChoice) -> None:
        self.model, self.choice = model, choice
        self.cache: EmbeddingCache | None = None
        """In place of the shared one."""

    def spec(self, stored: EncoderSpec | None = None) -> EncoderSpec | None:
        """The model's encoder or, for a new model, the chosen one. None if there is neither.

        A caller that has just read the model's own passes it as `stored`, to save opening the file.
        """
        return self.choice.reconcile(stored or self.model.spec(), self.model.name)

    def pipeline(
        self,
        purpose: str,
        skip_bad: bool = False,
        progress: Progress | None = None,
        skipped: list[str] | None = None,
        stored: EncoderSpec | None = None,
    ) -> Pipeline:
        """What `skip_bad` passes over goes into `skipped`, or else into a warning."""

        def skip(error: BadExample) -> None:
            if skipped is None:
                warn(f"skipped {error}")
            else:
                skipped.append(str(error))

        return Pipeline(
            self.choice,
            self.spec(stored),
            self.cache or EmbeddingCache.shared(),
            purpose=purpose,
            on_bad=skip if skip_bad else None,
            progress=progress,
            recall=self.model.recall if purpose == "learn" else None,
        )

    def parts(
        self,
        purpose: Any,
        inputs: Any,
        labels: Any = None,
        shots: int | None = None,
        options: Mapping[str, Any] | None = None,
        stored: EncoderSpec | None = None,
    ) -> Iterator[Part]:
        if shots is not None and shots < 1:
            raise EverkenError(f"shots must be at least 1, not {shots}")
        spec = self.spec(stored)
        reading = Reading(purpose, spec.reads if spec else None, **(options or {}))
        parts = read_inputs(inputs, labels, reading)
        return parts if shots is None else first_shots(parts, shots)

    def pile(
        self,
        inputs: Any,
        skip_bad: bool = False,
        progress: Progress | None = None,
        options: ReadingOptions | None = None,
    ) -> tuple[Rows, EncoderSpec]:
        """Unlabelled inputs as one block of rows, and the encoder that made them."""
        pipeline = self.pipeline("pile", skip_bad, progress)
        rows = Rows.joined(pipeline.rows(self.parts("predict", inputs, options=options)))
        if not rows.labels or pipeline.spec is None:
            raise EverkenError("there are no usable examples in the pile")
        return rows, pipeline.spec

    def digests(self, inputs: Any, options: ReadingOptions) -> Iterator[bytes]:
        """Of every split, whatever the labels. Nothing is encoded."""
        spec = self.model.require_spec()
        for part in self.parts("predict", inputs, options=options, stored=spec):
            if isinstance(part, Vectors):
                yield from map(part.digest_of, range(len(part.labels)))
            else:
                yield digest_of(content_of(part, spec))

    def texts(
        self,
        spec: EncoderSpec,
        labels: Iterable[str] = (),
        names: bool = True,
        known: dict[str, np.ndarray] | None = None,
    ) -> TextEmbeddings:
        """With the names of the classes that a change may make. `names` is a new model's wish."""
        texts = TextEmbeddings(self.choice.open(spec))
        texts.update(known or {})
        if spec.reads_names:
            with self.model.reading() as tables:
                wanted = unnamed(tables, labels, names)
            texts.embed(wanted)
        return texts
