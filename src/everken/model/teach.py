"""Adding to a model: a staged lesson, or descriptions."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext

import numpy as np

from everken.embed.embedder import Embedder
from everken.embed.job import Job
from everken.encoders import EncoderSpec
from everken.errors import EverkenError, option, warn
from everken.maths.moments import Moments
from everken.maths.scales import scale_warning
from everken.model.edit import Edit
from everken.model.model import Founding, Model
from everken.model.names import TextEmbeddings, descriptions, unnamed
from everken.model.staging import Staging
from everken.model.tuned import TunedEmbeddings
from everken.results import Change, Lesson
from everken.sources.advice import nested_twins
from everken.sources.items import Part
from everken.store.records import CHUNK_ROWS

_CLASSES_FOR_SCALE = 64


class Draft:
    """A lesson that is encoded in any number of parts, and lands as one change or not at all."""

    def __init__(self, model: Model, embedder: Embedder, founding: Founding) -> None:
        with model.reading() as tables:
            model.refuse_if_published(tables)
        self.model, self.founding = model, founding
        self._texts = TextEmbeddings(embedder.choice, founding.spec)
        self._staging = Staging(model.path)
        self._tuned = TunedEmbeddings(model, embedder, self._texts)
        self._encoded = 0
        self.skipped: list[str] = []

    def close(self) -> None:
        self._staging.close()
        self._tuned.close()

    def gather(self, parts: Iterable[Part], job: Job) -> None:
        job.skipped, job.known = self.skipped, self.model.recall
        self._staging.gather(self._tuned.embed_both(self.founding.spec, parts, job))
        self._encoded += job.encoded

    def land(
        self,
        message: str | None,
        relabel: bool = False,
        columns: Mapping[str, list[str]] | None = None,
    ) -> Lesson:
        """`columns` holds the headings that were taken from tables."""
        model, staging, vectors = self.model, self._staging, self.founding.spec.reads == "vectors"
        if not len(staging):
            reason = f" ({self.skipped[0]})" if self.skipped else ""
            raise EverkenError(f"there are no usable examples to learn{reason}")

        def change() -> Lesson:
            lesson = Lesson(encoded=self._encoded, skipped=self.skipped)
            with model.changing("lesson", message, self.founding, self._texts) as edit:
                self._tuned.supply(edit, (row for rows in staging.chunks() for row in rows.each()))
                notes = land(edit, staging, lesson, relabel=relabel, vectors=vectors)
                if columns:
                    edit.set_part("columns", (edit.tables.part("columns") or {}) | dict(columns))
            return concluded(lesson, edit, notes)

        embed_names(model, self._texts, staging.labels(), self.founding.names)
        return self._tuned.landing(change)


def land(
    edit: Edit, staging: Staging, lesson: Lesson, *, relabel: bool, vectors: bool
) -> list[str]:
    """Returns notes on what may not have been meant. `vectors` are the user's own."""
    before = edit.tables.existing()
    if relabel:
        wanted: dict[bytes, set[str]] = {}
        for rows in staging.chunks():
            edit.log_release(rows)
            for digest, label in zip(rows.digests, rows.labels, strict=True):
                wanted.setdefault(digest, set()).add(label)
        lesson.relabelled = edit.release(wanted)
    some = [one.id for one in before[:_CLASSES_FOR_SCALE] if edit.tables.classes[one.id].examples]
    taught = Moments(*edit.tables.moments(some, edit.ledger.dim)[0]) if some and vectors else None
    scale = None
    with edit.ledger.overlapping() if len(staging) > CHUNK_ROWS else nullcontext():
        for rows in staging.chunks():
            if edit.teach(rows, lesson) and vectors:
                scale = scale or scale_warning(taught, rows.embeddings, rows.labels, rows.sources)
    twins = nested_twins(lesson.new_classes, [one.label for one in before])
    return [note for note in (conflicts_note(lesson), scale, twins) if note]


def concluded(lesson: Lesson, edit: Edit, notes: list[str]) -> Lesson:
    lesson.change = edit.change.id if edit.change else None
    for note in notes:
        warn(note)
    return lesson


def name_embeddings(
    model: Model,
    embedder: Embedder,
    spec: EncoderSpec,
    labels: Iterable[str] = (),
    names: bool = True,
    known: Mapping[str, np.ndarray] | None = None,
) -> TextEmbeddings:
    """With the names of the classes that a change may make. `names` is a new model's wish."""
    texts = TextEmbeddings(embedder.choice, spec)
    texts.update(known or {})
    embed_names(model, texts, labels, names)
    return texts


def embed_names(model: Model, texts: TextEmbeddings, labels: Iterable[str], names: bool) -> None:
    if texts.spec.reads_names:
        with model.reading() as tables:
            model.refuse_if_published(tables)
            wanted = unnamed(tables, labels, names)
        texts.embed(wanted)


def require_names(spec: EncoderSpec | None, where: str, is_new: bool) -> EncoderSpec:
    if spec is not None and spec.reads_names:
        return spec
    problem = "a new model needs" if spec is None else f"{spec.name} is not"
    raise EverkenError(
        f"{where}: {problem} an encoder that reads descriptions; "
        f"choose siglip2 or text with {option('encoder') if is_new else '`reencode`'}"
    )


def describe(
    model: Model,
    embedder: Embedder,
    described: dict[str, str | None],
    message: str | None,
    founding: Founding,
) -> Change | None:
    """With an encoder that reads no text, this only makes classes that wait for examples."""
    with model.reading() as tables:
        own = descriptions(tables)
    # A bare label declares its class, and leaves any better description alone.
    described = {label: text for label, text in described.items() if text or not own.get(label)}
    texts = name_embeddings(model, embedder, founding.spec, described, founding.names)
    texts.embed(text or label for label, text in described.items())
    with model.changing("description", message, founding, texts) as edit:
        edit.describe(described, texts)
    return edit.change


def conflicts_note(lesson: Lesson) -> str | None:
    if not lesson.conflicts:
        return None
    more = f" (and {len(lesson.conflicts) - 1} more)" if lesson.conflicts[1:] else ""
    return f"{lesson.conflicts[0]}{more}, so both are kept; {option('relabel')} would move it"
