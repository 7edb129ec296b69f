"""Streaming photos through an encoder, and checking vectors, with bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from everken.encoders import Runtime
from everken.encoders.identity import Identity
from everken.errors import BadExample, EverkenError, cause, printable
from everken.maths.cores import thread_count
from everken.sources.items import Photo, Vectors, digest_of
from everken.sources.labels import clean_label
from everken.store.tables import CHUNK_ROWS, Rows

OnBad = Callable[[BadExample], None]
# Squares of anything larger would overflow float32, which exported graphs compute in.
_LARGEST_VALUE = 1e15


def refuse(error: BadExample) -> None:
    raise error


class Embedded(NamedTuple):
    source: str
    label: str
    digest: bytes
    embedding: np.ndarray
    fresh: bool
    """The encoder ran for it."""


def required_label(label: str | None, source: str) -> str:
    if label is None:
        raise BadExample(f"{source}: has no label; put it in a class folder or pass --label")
    return clean_label(label, source)


def content_of(item: Photo) -> Any:
    """The file's bytes, or an image in memory as a viewer would show it."""
    content = item.load()
    if isinstance(content, bytes):
        return content
    from everken.sources.images import seen_in_memory

    return seen_in_memory(content, item.source)


class PhotoEmbedder:
    """Loads the encoder only on meeting a photo that `recall` does not already know."""

    def __init__(
        self,
        identity: Identity,
        runtime: Callable[[], Runtime],
        *,
        labelled: bool,
        recall: Callable[[bytes], np.ndarray | None] = lambda digest: None,
        on_bad: OnBad = refuse,
    ) -> None:
        self.identity, self.runtime = identity, runtime
        self.labelled, self.recall, self.on_bad = labelled, recall, on_bad

    def __call__(self, items: Iterable[Photo]) -> Iterator[Embedded]:
        """In the order given."""
        for outcome in self._outcomes(iter(items)):
            if isinstance(outcome, BadExample):
                self.on_bad(outcome)
            else:
                yield outcome

    def _outcomes(self, items: Iterator[Photo]) -> Iterator[Embedded | BadExample]:
        first = list(islice(items, 1))
        while first:
            if self.identity.preprocessing is None:
                raise EverkenError(
                    f"{first[0].source}: the model holds plain vectors, and cannot read photos"
                )
            prepared = self._prepare(first[0])
            if isinstance(prepared, Embedded) and prepared.fresh:
                yield from self._in_parallel(prepared, items)
                return
            yield prepared
            first = list(islice(items, 1))

    def _in_parallel(
        self, first: Embedded, items: Iterator[Photo]
    ) -> Iterator[Embedded | BadExample]:
        runtime = self.runtime()
        workers = min(runtime.workers, thread_count())
        pool = ThreadPoolExecutor(workers)
        running: deque[Future[list[Embedded | BadExample]]] = deque()

        def work(batch: list[Photo], done: list[Embedded]) -> list[Embedded | BadExample]:
            return _encode(runtime, [*done, *map(self._prepare, batch)])

        try:
            running.append(pool.submit(work, list(islice(items, runtime.batch - 1)), [first]))
            while batch := list(islice(items, runtime.batch)):
                running.append(pool.submit(work, batch, []))
                if len(running) > 2 * workers:
                    yield from running.popleft().result()
            while running:
                yield from running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _prepare(self, item: Photo) -> Embedded | BadExample:
        """A fresh result holds pixels, until `_encode` puts their embedding in their place."""
        from everken.sources.images import decode, to_pixels

        source, shape = printable(item.source), self.identity.preprocessing
        assert shape is not None
        try:
            label = required_label(item.label, source) if self.labelled else item.label or ""
            content = content_of(item)
            digest = digest_of(content)
            if (known := self.recall(digest)) is not None:
                return Embedded(source, label, digest, known, False)
            image = decode(content, source, shape.size) if isinstance(content, bytes) else content
            pixels = to_pixels(image, shape.size, shape.channels)
            return Embedded(source, label, digest, pixels, True)
        except BadExample as error:
            return error


def _encode(runtime: Runtime, batch: list[Embedded | BadExample]) -> list[Embedded | BadExample]:
    fresh = {n: one for n, one in enumerate(batch) if isinstance(one, Embedded) and one.fresh}
    if fresh:
        try:
            embeddings = runtime(np.stack([one.embedding for one in fresh.values()]))
        except (RuntimeError, ValueError) as error:
            raise EverkenError(f"the encoder failed ({cause(error)})") from error
        for (place, one), embedding in zip(fresh.items(), embeddings, strict=True):
            if np.isfinite(embedding).all():
                batch[place] = one._replace(embedding=embedding)
            else:
                batch[place] = BadExample(f"{one.source}: the encoder gave NaN for it")
    return batch


def rows_of(photos: Iterable[Embedded], size: int) -> Iterator[Rows]:
    photos = iter(photos)
    while chunk := list(islice(photos, size)):
        sources, labels, digests, embeddings, _ = zip(*chunk, strict=True)
        yield Rows(digests, labels, sources, np.stack(embeddings))


def vector_rows(vectors: Vectors, *, labelled: bool, on_bad: OnBad = refuse) -> Iterator[Rows]:
    """The usable vectors, a few thousand at a time."""
    cleaned: dict[str | None, str] = {}
    for first in range(0, len(vectors.values), CHUNK_ROWS):
        block = vectors.values[first : first + CHUNK_ROWS]
        usable = (np.abs(block).max(axis=1) <= _LARGEST_VALUE).tolist()
        kept, labels, sources = [], [], []
        for row, finite in enumerate(usable, first):
            source, label = printable(vectors.source_of(row)), vectors.labels[row]
            try:
                if not finite:
                    where = f"{vectors.source}[{row}]"
                    raise BadExample(f"{where}: the embedding holds NaN or a value beyond ±1e15")
                if label not in cleaned:
                    cleaned[label] = required_label(label, source) if labelled else label or ""
            except BadExample as error:
                on_bad(error)
                continue
            kept.append(row)
            labels.append(cleaned[label])
            sources.append(source)
        if kept:
            values = block if len(kept) == len(block) else vectors.values[kept]
            yield Rows([vectors.digest_of(row) for row in kept], labels, sources, values)
