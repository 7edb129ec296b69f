"""From photos, texts and vectors to embedded rows, in order and with bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, groupby, islice
from typing import Any, NamedTuple, cast

import numpy as np

from everken.embed.encoder_choice import EncoderChoice
from everken.encoders import Encoder, EncoderSpec, require_same, with_arithmetic
from everken.errors import BadExample, EverkenError, option, printable, warn
from everken.maths.cores import leaving_cores
from everken.sources.advice import PhotoWatch
from everken.sources.items import Part, Photo, Text, Vectors, digest_of
from everken.sources.labels import clean_label
from everken.store.cache import EmbeddingCache
from everken.store.records import CHUNK_ROWS
from everken.store.rows import Row, Rows

Progress = Callable[[int], None]
Example = Photo | Text
_EXAMPLES_PER_CHUNK = 16
# Squares of anything larger would overflow float32, which exported graphs compute in.
_LARGEST_VALUE = 1e15


class _Unknown(NamedTuple):
    """A row whose embedding neither the model nor the cache has."""

    row: Row
    content: Any


class _Unencoded(NamedTuple):
    """The same, once it is ready for the network."""

    row: Row
    prepared: Any
    cached: bool


_Read = Row | _Unknown | _Unencoded | BadExample


class Pipeline:
    """One call's inputs. In a new model, the first of them settles the encoder.

    An example is encoded only if neither the cache nor `recall` has its embedding, and the
    encoder is loaded only then.
    """

    def __init__(
        self,
        choice: EncoderChoice,
        spec: EncoderSpec | None,
        cache: EmbeddingCache,
        *,
        purpose: str,
        on_bad: Callable[[BadExample], None] | None = None,
        progress: Progress | None = None,
        recall: Callable[[list[bytes]], dict[bytes, np.ndarray]] | None = None,
    ) -> None:
        self.choice, self.spec, self.cache, self.purpose = choice, spec, cache, purpose
        self.on_bad, self.progress, self.recall = on_bad, progress, recall
        self.encoded = 0
        self._meanwhile: Callable[[], object] | None = None
        self._watch = PhotoWatch()

    def rows(
        self, parts: Iterable[Part], meanwhile: Callable[[], object] | None = None
    ) -> Iterator[Rows]:
        """`meanwhile` is work for this thread, if it would otherwise wait for the encoder."""
        self._meanwhile = meanwhile
        try:
            for kind, group in groupby(parts, key=type):
                if kind is Vectors:
                    for vectors in cast(Iterator[Vectors], group):
                        yield from self._vector_rows(vectors)
                else:
                    reads = "text" if kind is Text else "photos"
                    yield from self._example_rows(cast(Iterator[Example], group), reads)
        finally:
            self.cache.trim()
        if self.spec and (shape := self.spec.preprocessing):
            # Only a lesson can still act on advice about the crop.
            for note in self._watch.notes(shape.fit if self.purpose == "learn" else "pad"):
                warn(note)

    def _example_rows(self, examples: Iterator[Example], reads: str) -> Iterator[Rows]:
        self.spec = self.spec or self.choice.default(reads)
        outcomes = self._outcomes(self.choice.open(self.spec), examples)
        usable = (outcome for outcome in outcomes if self._is_usable(outcome))
        while (rows := Rows.of(islice(cast(Iterator[Row], usable), _EXAMPLES_PER_CHUNK))).labels:
            if self.progress:
                self.progress(len(rows.labels))
            yield rows

    def _is_usable(self, outcome: Row | BadExample) -> bool:
        if not isinstance(outcome, BadExample):
            return True
        if self.on_bad is None:
            raise type(outcome)(f"{outcome}; {option('skip_bad')} passes over such examples")
        self.on_bad(outcome)
        return False

    def _outcomes(
        self, encoder: Encoder, examples: Iterator[Example]
    ) -> Iterator[Row | BadExample]:
        for chunk in map(iter, self._looked_up(encoder, examples)):
            for found in chunk:
                if isinstance(one := self._prepared(encoder, found), _Unencoded):
                    encoder.load()  # in this thread, where Ctrl-C can stop a download
                    yield from self._in_parallel(encoder, chain([one], chunk, examples))
                    return
                yield one

    def _in_parallel(
        self, encoder: Encoder, examples: Iterator[_Read | Example]
    ) -> Iterator[Row | BadExample]:
        pool = ThreadPoolExecutor(encoder.workers)
        running: deque[Future[tuple[list[Row | BadExample], int]]] = deque()

        def oldest() -> list[Row | BadExample]:
            if work := self._meanwhile:
                self._meanwhile = None
                with leaving_cores(len(running)):
                    work()
            outcomes, encoded = running.popleft().result()
            self.encoded += encoded
            return outcomes

        try:
            while batch := list(islice(examples, encoder.batch)):
                running.append(pool.submit(self._encode, encoder, batch))
                if len(running) > 2 * encoder.workers:
                    yield from oldest()
            while running:
                yield from oldest()
        finally:
            pool.shutdown(cancel_futures=True)

    def _encode(
        self, encoder: Encoder, batch: list[_Read | Example]
    ) -> tuple[list[Row | BadExample], int]:
        """The batch's outcomes, and how many of them the encoder ran for. Read ones come first."""
        read = [one for one in batch if isinstance(one, _Read)]
        chunks = self._looked_up(encoder, cast(Iterator[Example], iter(batch[len(read) :])))
        found = chain(read, chain.from_iterable(chunks))
        outcomes: list[Any] = [self._prepared(encoder, one) for one in found]
        fresh = {place: one for place, one in enumerate(outcomes) if isinstance(one, _Unencoded)}
        prepared = [one.prepared for one in fresh.values()]
        embeddings: Iterable[np.ndarray] = encoder.encode(prepared) if fresh else ()
        for (place, (row, _, cached)), embedding in zip(fresh.items(), embeddings, strict=True):
            if not np.isfinite(embedding).all():
                outcomes[place] = BadExample(f"{row.source}: the encoder gave NaN for it")
                continue
            outcomes[place] = row._replace(embedding=embedding)
            if cached:
                self.cache.put(row.digest, encoder.spec.cache_key, embedding)
        return outcomes, len(fresh)

    def _looked_up(self, encoder: Encoder, examples: Iterator[Example]) -> Iterator[list[_Read]]:
        """A chunk at a time, since asking the model can cost more than encoding a text."""
        while some := list(islice(examples, _EXAMPLES_PER_CHUNK)):
            opened = [self._open(encoder.spec, example) for example in some]
            digests = [one.row.digest for one in opened if isinstance(one, _Unknown)]
            held = self.recall(digests) if self.recall else {}
            yield [
                self._recognised(encoder, one, held) if isinstance(one, _Unknown) else one
                for one in opened
            ]

    def _open(self, spec: EncoderSpec, example: Example) -> _Unknown | BadExample:
        source = printable(example.source or "input")
        spec.require_reads("text" if isinstance(example, Text) else "photos", source)
        try:
            label, content = self._label(example.label, source), content_of(example, spec)
            digest, text = digest_of(content), content if isinstance(content, str) else None
        except BadExample as error:
            return error
        return _Unknown(Row(digest, label, source, np.empty(0), example.location, text), content)

    def _recognised(
        self, encoder: Encoder, one: _Unknown, held: dict[bytes, np.ndarray]
    ) -> Row | _Unknown:
        if (known := held.get(one.row.digest)) is not None:
            return one.row._replace(embedding=known)
        if (known := self.cache.get(one.row.digest, encoder.spec.cache_key)) is not None:
            self.choice.verify(encoder)
            return one.row._replace(embedding=known)
        return one

    def _prepared(self, encoder: Encoder, one: _Read) -> Row | _Unencoded | BadExample:
        if not isinstance(one, _Unknown):
            return one
        row, content = one
        try:
            prepared = encoder.prepare(content, row.source)
        except BadExample as error:
            return error
        if isinstance(prepared, np.ndarray) and prepared.ndim == 3:
            self._watch.see(row.source, content, prepared)
        # Pixels that are only being judged may be a copy of a file, whose `forget` could not
        # find them in the cache.
        cached = isinstance(content, bytes | str) or self.purpose in ("learn", "pile")
        return _Unencoded(row, prepared, cached)

    def _label(self, label: str | None, source: str) -> str:
        if self.purpose not in ("learn", "evaluate"):
            return label or ""
        if label is None:
            raise BadExample(
                f"{source}: has no label; give it one, by its folder, its row or {option('label')}"
            )
        return clean_label(label, source)

    def _vector_rows(self, vectors: Vectors) -> Iterator[Rows]:
        self._admit(vectors)
        cleaned: dict[str | None, str] = {}
        for first in range(0, len(vectors.values), CHUNK_ROWS):
            block = vectors.values[first : first + CHUNK_ROWS]
            kept, labels = [], []
            for row, finite in enumerate((np.abs(block).max(axis=1) <= _LARGEST_VALUE), first):
                try:
                    if not finite:
                        where = f"{vectors.source}[{row}]"
                        raise BadExample(
                            f"{where}: the embedding holds NaN or a value beyond ±1e15"
                        )
                    if (label := vectors.labels[row]) not in cleaned:
                        cleaned[label] = self._label(label, printable(vectors.source_of(row)))
                except BadExample as error:
                    self._is_usable(error)
                    continue
                kept.append(row)
                labels.append(cleaned[label])
            if kept:
                yield Rows(
                    [vectors.digest_of(row) for row in kept],
                    labels,
                    [printable(vectors.source_of(row)) for row in kept],
                    block if len(kept) == len(block) else vectors.values[kept],
                    [self._location(vectors, row) for row in kept],
                    vectors.texts and [vectors.texts[row] for row in kept],
                )

    def _location(self, vectors: Vectors, row: int) -> str | None:
        """Where the row's photo is. A pile's row must be found again, if only in its own file."""
        original = vectors.locations[row] if vectors.locations else None
        return (vectors.address_of(row) or original) if self.purpose == "pile" else original

    def _admit(self, vectors: Vectors) -> None:
        """Refuse vectors of another encoder or width."""
        width, source = vectors.values.shape[1], vectors.source
        theirs = None if vectors.encoder is None else EncoderSpec.from_json(vectors.encoder, source)
        theirs = theirs if theirs and theirs.reads != "vectors" else None
        if self.spec is None:
            if theirs and not self.choice.name and theirs.int8 >= self.choice.int8:
                self.spec = with_arithmetic(theirs, self.choice.exact)
            else:
                self.spec = self.choice.default("vectors", width)
        assert self.spec is not None
        has_encoder = self.spec.reads != "vectors"
        if has_encoder and theirs:
            require_same(self.spec, theirs, source)
        if width != self.spec.dim:
            raise EverkenError(
                f"{source}: embeddings of width {width}, but the model's have {self.spec.dim}"
            )
        if self.choice.name or not source.lower().endswith(".npz"):
            return
        if has_encoder and not theirs:
            warn(f"{source}: names no encoder; taking it for {self.spec.name}")
        elif theirs and not has_encoder:
            warn(f"{source}: made by {theirs.name}; taking the model's plain vectors for the same")


def content_of(example: Example, spec: EncoderSpec) -> Any:
    """A file's bytes, a text, or an image in memory as a viewer would show it."""
    content = example.load()
    if isinstance(content, bytes | str):
        return content
    from everken.sources.images import seen_in_memory

    decoding = spec.preprocessing.decoding if spec.preprocessing else 1
    return seen_in_memory(content, example.source or "input", decoding=decoding)
