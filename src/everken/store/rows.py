"""Embedded examples in columns: what the embedder makes and the model file keeps."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np


class Row(NamedTuple):
    digest: bytes
    label: str
    source: str
    embedding: np.ndarray
    location: str | None = None
    text: str | None = None


class Rows(NamedTuple):
    """`locations` and `texts` may be None as a whole, or for some of the rows."""

    digests: Sequence[bytes]
    labels: Sequence[str]
    sources: Sequence[str]
    embeddings: np.ndarray
    locations: Sequence[str | None] | None = None
    texts: Sequence[str | None] | None = None

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Rows":
        if not (columns := list(zip(*rows, strict=True))):
            return cls([], [], [], np.empty((0, 0), np.float32))
        digests, labels, sources, embeddings, locations, texts = columns
        return cls(digests, labels, sources, np.array(embeddings), locations, texts)

    @classmethod
    def joined(cls, chunks: Iterable["Rows"]) -> "Rows":
        if not (chunks := [rows for rows in chunks if rows.labels]):
            return cls.of([])
        details = [(*row[:3], *row[4:]) for rows in chunks for row in rows.each()]
        digests, labels, sources, locations, texts = map(list, zip(*details, strict=True))
        embeddings = np.concatenate([rows.embeddings for rows in chunks])
        return cls(digests, labels, sources, embeddings, locations, texts)

    def each(self) -> Iterable[Row]:
        return map(Row, *self[:4], self.locations or repeat(None), self.texts or repeat(None))

    def pick(self, places: Sequence[int] | slice) -> "Rows":
        def of(column: Any) -> Any:
            if column is None or isinstance(places, slice):
                return column if column is None else column[places]
            if isinstance(column, np.ndarray):
                return column[list(places)]
            return [column[place] for place in places]

        return Rows(*map(of, self))
