"""Classes' names and descriptions, as the text embeddings that a head takes for its prior."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from everken.embed.choice import EncoderChoice
from everken.encoders import EncoderSpec
from everken.errors import EverkenError
from everken.model.edit import Edit
from everken.model.verify import spec_of, weights_of
from everken.sources.items import Text
from everken.sources.labels import UNKNOWN, clean_label
from everken.store.tables import Class, Tables

MAX_DESCRIPTION_LENGTH = 2000


class TextEmbeddings(dict[str, np.ndarray]):
    """Untuned embeddings by text. A change asks for its own before it takes the model's lock."""

    def __init__(self, choice: EncoderChoice, spec: EncoderSpec) -> None:
        self.choice, self.spec = choice, spec
        self.tuned: dict[tuple[str | None, str], np.ndarray] = {}
        """By tuning and text."""

    def embed(self, texts: Iterable[str | None]) -> None:
        new = self.embed_untuned(texts)
        if self.spec.tuning and tunes_names(self.spec):
            self.embed_tuned(new, self.spec)

    def embed_untuned(self, texts: Iterable[str | None]) -> list[str]:
        """Returns those that were new."""
        new = sorted({text for text in texts if text is not None} - set(self))
        if new and self.spec.reads_names:
            self.update(zip(new, self.choice.open(self.spec.untuned()).describe(new), strict=True))
        return new

    def embed_tuned(
        self, texts: Iterable[str], spec: EncoderSpec, weights: bytes | None = None
    ) -> None:
        """Without `weights`, the model's are read, which nobody may do who holds its lock."""
        if new := sorted({text for text in texts if (spec.tuning, text) not in self.tuned}):
            vectors = self.choice.open(spec, weights).describe(new)
            self.tuned.update(zip(((spec.tuning, text) for text in new), vectors, strict=True))


def tunes_names(spec: EncoderSpec) -> bool:
    """A photo encoder's text side is never tuned."""
    return spec.reads == "text"


def untuned_texts(tables: Tables) -> dict[int, str]:
    """The names and descriptions that have no tuned embedding, by content."""
    clause = """WHERE digest IS NULL AND embedding IS NOT NULL
        AND id NOT IN (SELECT content FROM tuned)"""
    return {row[0]: row[4] for row in tables.records.select("contents", clause)}


def uses_names(tables: Tables, if_new: bool = False) -> bool:
    return bool(tables.settings.get("names")) if "encoder" in tables.settings else if_new


def unnamed(tables: Tables, labels: Iterable[str], if_new: bool = False) -> list[str]:
    """Those of the labels whose embedding the model will want, and lacks."""
    if not uses_names(tables, if_new):
        return []
    ids, classes = tables.ids, tables.classes
    wanted = (label for label in labels if label != UNKNOWN)
    return [label for label in wanted if label not in ids or not classes[ids[label]].name]


def name_classes(edit: Edit, texts: TextEmbeddings | None) -> None:
    """Give each class that wants one the embedding of its label: all, if the model uses names,
    and otherwise those that were described by their label alone."""
    if texts is None or not texts.spec.reads_names:
        return
    classes = [one for one in edit.tables.classes.values() if not one.name and one.exists]
    classes = [one for one in classes if one.label != UNKNOWN]
    if not uses_names(edit.tables):
        bare = {label for label, text in descriptions(edit.tables).items() if text is None}
        classes = [one for one in classes if one.label in bare]
    texts.embed_untuned(labels := [one.label for one in classes])
    contents = edit.store_texts(labels, texts)
    edit.tables.put_classes([c._replace(name=n) for c, n in zip(classes, contents, strict=True)])
    if edit.tables.is_tuned and tunes_names(texts.spec):
        _tune_texts(edit.tables, texts)


def _tune_texts(tables: Tables, texts: TextEmbeddings) -> None:
    if (lacking := untuned_texts(tables)) and (stored := spec_of(tables)):
        weights = weights_of(tables, stored)
        texts.embed_tuned(lacking.values(), texts.spec.tuned(weights), weights)
        made = {id_: texts.tuned[stored.tuning, text] for id_, text in lacking.items()}
        tables.set_extras("tuned", {id_: z.astype("<f4").tobytes() for id_, z in made.items()})


def class_vectors(
    tables: Tables, classes: Sequence[Class], dim: int, untuned: bool = False
) -> np.ndarray | None:
    """[C, D]: each class's description, or else its name, or else zeros. None if all are."""
    ids = {*map(attrgetter("name"), classes), *map(attrgetter("description"), classes)}
    texts = tables.contents(ids)
    if untuned:
        texts = {id_: text._replace(tuned=None) for id_, text in texts.items()}
    if not (embedded := {id_: text.vector for id_, text in texts.items() if text.embedding}):
        return None
    names = [c.name if c.description or uses_names(tables) else None for c in classes]
    rows = [
        embedded.get(one.description or 0, embedded.get(name or 0))
        for one, name in zip(classes, names, strict=True)
    ]
    if all(row is None for row in rows):
        return None
    return np.array([np.zeros(dim) if row is None else row for row in rows], np.float64)


def descriptions(tables: Tables) -> dict[str, str | None]:
    """By label. None for a class that was declared by its name alone."""
    classes = [one for one in tables.existing() if one.description]
    texts = tables.contents(one.description for one in classes)
    return {one.label: texts[one.description or 0].text for one in classes}


def stored_embeddings(tables: Tables, untuned: bool = True) -> dict[str, np.ndarray]:
    texts = tables.contents(i for one in tables.existing() for i in (one.name, one.description))
    contents = (one._replace(tuned=None) if untuned else one for one in texts.values())
    return {one.text: one.vector for one in contents if one.text and one.embedding}


def cleaned_descriptions(labels: Any, text: str | None) -> dict[str, str | None]:
    """From a label with its text, a mapping of the two, or several labels."""
    if isinstance(labels, str):
        labels = {labels: text}
    elif text is not None:
        raise EverkenError("a description belongs to one label; map several labels to their own")
    given = labels if isinstance(labels, Mapping) else dict.fromkeys(labels)
    if not given:
        raise EverkenError("there are no classes to describe")
    cleaned: dict[str, str | None] = {}
    for label, words in given.items():
        label, words = clean_label(label), words.text if isinstance(words, Text) else words
        if label == UNKNOWN:
            raise EverkenError(
                "strangers are known only by their examples, and take no description"
            )
        cleaned[label] = None if words is None else Text(words, source=label).load()
        if len(words or "") > MAX_DESCRIPTION_LENGTH:
            limit = f"{MAX_DESCRIPTION_LENGTH:,} characters"
            raise EverkenError(f"{label}: the description is longer than the limit of {limit}")
    return cleaned
