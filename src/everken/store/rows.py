"""Embedded examples in columns: what the embedder makes and the model file keeps."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np


class Windows(NamedTuple):
    """The parts of a long input, each embedded. The first is the input as a short one is read."""

    embeddings: np.ndarray
    """Float16 [W, D]."""
    places: np.ndarray
    """Int32 [W, 4]: a photo's left, top, right and bottom, or a text's start, end and two zeros."""
    filler: np.ndarray
    """Float16 [W]: each one's cosine to the nearest stock phrase, raised if it is quoted."""
    floor: np.ndarray
    """Float16 [W]: the usual cosine of two stock phrases, below which an encoder seldom goes."""

    @property
    def are_spans(self) -> bool:
        return not self.places[0, 3]

    def to_bytes(self) -> bytes:
        records = np.empty(len(self.places), _layout(self.embeddings.shape[1]))
        for name, column in zip(self._fields, self, strict=True):
            records[name] = column
        return records.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes, dim: int) -> "Windows":
        """Raises `ValueError` unless they are whole windows of this width."""
        records = np.frombuffer(data, _layout(dim))
        return cls(*(records[name] for name in cls._fields))


def unit(embeddings: np.ndarray) -> np.ndarray:
    """Float32 rows of length 1, or of zeros."""
    z = embeddings.astype(np.float32)
    return z / np.maximum(np.linalg.norm(z, axis=-1, keepdims=True), 1e-12)


def _layout(dim: int) -> np.dtype:
    cosines = [("filler", "<f2"), ("floor", "<f2")]
    return np.dtype([("places", "<i4", 4), *cosines, ("embeddings", "<f2", (dim,))])


class Row(NamedTuple):
    digest: bytes
    label: str
    source: str
    embedding: np.ndarray
    location: str | None = None
    text: str | None = None
    windows: Windows | None = None
    illegible: bool = False
    """A text that the encoder cannot read. It is never taught, and its answer is unknown."""


class Rows(NamedTuple):
    """The columns after `embeddings` may be None as a whole, or for some of the rows."""

    digests: Sequence[bytes]
    labels: Sequence[str]
    sources: Sequence[str]
    embeddings: np.ndarray
    locations: Sequence[str | None] | None = None
    texts: Sequence[str | None] | None = None
    windows: Sequence[Windows | None] | None = None
    illegible: Sequence[bool | None] | None = None

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Rows":
        if not (columns := list(zip(*rows, strict=True))):
            return cls([], [], [], np.empty((0, 0), np.float32))
        digests, labels, sources, embeddings, locations, texts = columns[:6]
        rare = (column if any(column) else None for column in columns[6:])
        return cls(digests, labels, sources, np.array(embeddings), locations, texts, *rare)

    @classmethod
    def joined(cls, chunks: Iterable["Rows"]) -> "Rows":
        if not (chunks := [rows for rows in chunks if rows.labels]):
            return cls.of([])

        def column(name: str) -> list[Any]:
            parts = (getattr(rows, name) or [None] * len(rows.labels) for rows in chunks)
            return list(chain.from_iterable(parts))

        embeddings = np.concatenate([rows.embeddings for rows in chunks])
        others = {name: column(name) for name in cls._fields if name != "embeddings"}
        return cls(embeddings=embeddings, **others)

    def each(self) -> Iterable[Row]:
        return map(Row, *self[:4], *(column or repeat(None) for column in self[4:]))

    def pick(self, places: Sequence[int] | slice) -> "Rows":
        def of(column: Any) -> Any:
            if column is None or isinstance(places, slice):
                return column if column is None else column[places]
            if isinstance(column, np.ndarray):
                return column[list(places)]
            return [column[place] for place in places]

        return Rows(*map(of, self))
