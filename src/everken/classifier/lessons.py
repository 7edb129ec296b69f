"""A lesson is encoded first, outside any lock, and then lands in one transaction."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import groupby
from typing import Self, cast

import numpy as np

from everken.classifier.embedding import vector_rows
from everken.classifier.encoding import Encoding
from everken.classifier.ledger import Ledger
from everken.classifier.results import Lesson
from everken.errors import BadExample
from everken.sources.inputs import Part
from everken.sources.items import Photo, Vectors
from everken.store.database import Database
from everken.store.pending import Pending
from everken.store.tables import Rows

_PHOTOS_PER_CHUNK = 1024


class Staging:
    """Holds a lesson's photo embeddings on disk, and only their names in memory."""

    def __init__(self, database: Database, encoding: Encoding, skip_bad: bool) -> None:
        self.database, self.encoding, self.skip_bad = database, encoding, skip_bad
        self.lesson = Lesson()
        self._photos: list[tuple[bytes, str, str]] = []
        self._vectors: list[Rows] = []
        self._pending: Pending | None = None
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._open.close()

    def __len__(self) -> int:
        return len(self._photos) + sum(len(rows.labels) for rows in self._vectors)

    def gather(self, parts: Iterable[Part], progress: Callable[[int], None]) -> None:
        for photos, group in groupby(parts, key=lambda part: isinstance(part, Photo)):
            if photos:
                self._gather_photos(cast(Iterator[Photo], group), progress)
                continue
            for vectors in cast(Iterator[Vectors], group):
                self.encoding.admit(vectors)
                self._vectors += vector_rows(vectors, labelled=True, on_bad=self._skip)

    def _skip(self, error: BadExample) -> None:
        if not self.skip_bad:
            raise error
        self.lesson.skipped.append(str(error))

    def _gather_photos(self, items: Iterator[Photo], progress: Callable[[int], None]) -> None:
        embedder = self.encoding.embedder(labelled=True, on_bad=self._skip)
        embedder.recall = self._recall
        if self._pending is None:
            fingerprint = embedder.identity.fingerprint
            self._pending = self._open.enter_context(Pending(self.database.path, fingerprint))
        for photo in embedder(items):
            # Known photos are kept too: another process may forget them before this lands.
            if photo.digest not in self._pending:
                self._pending.put(photo.digest, photo.embedding)
            self.encoding.note_width(len(photo.embedding))
            self._photos.append((photo.digest, photo.label, photo.source))
            self.lesson.encoded += photo.fresh
            progress(1)

    def _recall(self, digest: bytes) -> np.ndarray | None:
        assert self._pending is not None
        if digest in self._pending:
            return self._pending.get(digest)
        with self.database.reading() as tables:
            held = tables.starting_with(digest)
        return held.embeddings[0] if held.labels else None

    def _chunks(self) -> Iterator[Rows]:
        for first in range(0, len(self._photos), _PHOTOS_PER_CHUNK):
            assert self._pending is not None
            digests, labels, sources = zip(
                *self._photos[first : first + _PHOTOS_PER_CHUNK], strict=True
            )
            yield Rows(digests, labels, sources, np.array(list(map(self._pending.get, digests))))
        yield from self._vectors

    def land(self, ledger: Ledger, relabel: bool) -> None:
        displaced: set[tuple[bytes, str]] = set()
        if relabel:
            wanted: set[tuple[bytes, str]] = set()
            for rows in self._chunks():
                wanted.update(zip(rows.digests, rows.labels, strict=True))
                held = ledger.tables.labels_of(rows.digests).items()
                displaced.update((digest, label) for digest, labels in held for label in labels)
            self.lesson.relabelled = ledger.remove(displaced - wanted).total()
        for rows in self._chunks():
            ledger.add(rows, self.lesson)

    def finish(self) -> None:
        if self._pending is not None:
            self._pending.finish()
