"""Tuned embeddings, made outside the model's lock for a change that needs them.

Only inside its transaction can a change be sure which ones it needs, since another process may
have taught or tuned the model meanwhile. If any are lacking it rolls back, they are made from the
originals, and it is tried again.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from everken.embed.embedder import Embedder
from everken.embed.job import Job, Progress
from everken.encoders import EncoderSpec
from everken.errors import Conflict, counted
from everken.model.edit import Edit
from everken.model.model import Model
from everken.model.names import TextEmbeddings, tunes_names, untuned_texts
from everken.model.originals import originals_of, without_embedding
from everken.model.staging import Spool
from everken.model.verify import spec_of, weights_of
from everken.sources.items import Item, Part, Vectors
from everken.sources.labels import a_few
from everken.store.rows import Row, Rows

T = TypeVar("T")
_ITEMS_AT_ONCE = 256


class _Lacking(Exception):
    def __init__(self, make: Callable[[], None]) -> None:
        self.make = make


class TunedEmbeddings:
    """Those of one tuning, by digest, with the names that go with them."""

    def __init__(
        self,
        model: Model,
        embedder: Embedder,
        texts: TextEmbeddings,
        root: Path | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.model, self.embedder, self.texts = model, embedder, texts
        self._root, self._progress = root, progress
        self._spool = Spool(model.path)
        self._tuning: str | None = None
        self._at: dict[bytes, tuple[tuple[int, int], tuple[int, int] | None]] = {}
        self._lost: set[bytes] = set()

    def close(self) -> None:
        self._spool.close()

    def add(self, spec: EncoderSpec, chunks: Iterable[Rows]) -> None:
        self._use(spec)
        for row in (row for rows in chunks for row in rows.each()):
            embedding = self._spool.append(row.embedding.astype("<f4").tobytes())
            windows = self._spool.append(row.windows.to_bytes()) if row.windows else None
            self._at[row.digest] = embedding, windows

    def embed_both(self, spec: EncoderSpec, parts: Iterable[Part], job: Job) -> Iterator[Rows]:
        """The inputs' untuned embeddings. If `spec` is tuned, their tuned ones are kept here."""
        if spec.tuning:
            self.embedder.choice.open(spec, self._weights(spec))
            parts = self._passing(spec, parts, job)
        return self.embedder.embed(spec.untuned(), parts, job)

    def _weights(self, spec: EncoderSpec) -> bytes:
        if self.model.spec() is None:
            raise Conflict(
                f"{self.model.name}: these embeddings are a tuned model's, and only that model has "
                "the tuning; teach their photos or texts instead"
            )
        return self.model.tuning_weights(spec)

    def _passing(self, spec: EncoderSpec, parts: Iterable[Part], job: Job) -> Iterator[Item]:
        items = (item for part in parts for item in self._items(part))
        while some := list(islice(items, _ITEMS_AT_ONCE)):
            # The untuned pass reports the bad ones.
            quiet = Job(True, skipped=[], caches=job.caches, urgent=job.urgent, quiet=True)
            self._encode(spec, some, quiet)
            yield from some

    def _items(self, part: Part) -> Sequence[Item]:
        """An embedding cannot be tuned, but one that `embed` wrote says what it was made from."""
        if not isinstance(part, Vectors):
            return [part]
        locations, texts = (c or [None] * len(part.labels) for c in (part.locations, part.texts))
        rows = [
            Row(part.digest_of(n), label, part.source_of(n), part.values[n], locations[n], texts[n])  # type: ignore[arg-type]
            for n, label in enumerate(part.labels)
        ]
        items, lost = originals_of(rows, self.model)
        if lost:
            raise Conflict(
                f"{lost[0].source}: a tuned model needs the photo or text itself, not only its "
                "embedding; give that, or `undo` the tuning"
            )
        return items

    def _encode(self, spec: EncoderSpec, items: Iterable[Item], job: Job) -> None:
        job.known = partial(self.model.recall, tuning=spec.tuning)
        self.add(spec, self.embedder.embed(spec, items, job))

    def supply(
        self, edit: Edit, rows: Iterable[Row], optional: Iterable[Row] = (), advice: str = ""
    ) -> None:
        """Let the edit store the tuned embeddings of these rows, if the model is tuned.

        It goes without the `optional` ones whose originals are gone. For others it is refused,
        with the `advice`.
        """
        if not edit.tables.is_tuned:
            return
        stored = spec_of(edit.tables)
        assert stored is not None
        self._use(stored)
        needed = [without_embedding(row) for row in rows if row.digest not in self._at]
        if lost := [row.source for row in needed if row.digest in self._lost]:
            raise Conflict(
                f"{edit.where}: the tuning needs {counted(len(lost), 'original')} that cannot be "
                f"found ({a_few(lost, quoted=False)}); {advice or 'try again'}"
            )
        tried = self._at.keys() | self._lost
        if needed := needed + [without_embedding(r) for r in optional if r.digest not in tried]:
            names = untuned_texts(edit.tables).values() if tunes_names(stored) else ()
            raise _Lacking(partial(self._make, weights_of(edit.tables, stored), needed, names))
        edit.tuned = self._get

    def landing(self, change: Callable[[], T]) -> T:
        """Make a change that calls `supply`."""
        while True:
            try:
                return change()
            except _Lacking as lacking:
                make = lacking.make
            make()

    def _make(self, weights: bytes, rows: list[Row], names: Iterable[str]) -> None:
        spec = self.texts.spec.tuned(weights)
        self.embedder.choice.open(spec, weights)
        rows = list({row.digest: row for row in rows}.values())
        items, _ = originals_of(rows, self.model, self._root)
        self._encode(spec, items, Job(skip_bad=True, progress=self._progress, skipped=[]))
        self._lost |= {row.digest for row in rows if row.digest not in self._at}
        self.texts.embed_tuned(names, spec, weights)

    def _use(self, spec: EncoderSpec) -> None:
        if spec.tuning != self._tuning:
            self._tuning, self._at = spec.tuning, {}

    def _get(self, digest: bytes) -> tuple[bytes, bytes | None] | None:
        if digest not in self._at:
            return None
        embedding, windows = self._at[digest]
        return self._spool.read(*embedding), self._spool.read(*windows) if windows else None
