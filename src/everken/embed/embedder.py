"""The one way from inputs to embedded rows: in order, and with bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, islice
from typing import Any, cast

import numpy as np

from everken.embed.batching import Batcher
from everken.embed.choice import EncoderChoice
from everken.embed.cutting import Cutter, Place, cutter_of
from everken.embed.job import Job
from everken.embed.languages import Legibility
from everken.embed.vectors import admit, maker_of, vector_rows
from everken.embed.windows import WINDOWS_VERSION, Filler, windows_of
from everken.encoders import Encoder, EncoderSpec
from everken.errors import BadExample, EverkenError, printable, warn
from everken.maths.cores import leaving_cores
from everken.sources.advice import Watch
from everken.sources.inputs import first_shots, read_inputs
from everken.sources.items import Item, Part, Text, Vectors, digest_of
from everken.sources.modalities import modality_of, require_kind, usual_modality
from everken.sources.reading import Purpose, Reading
from everken.store.cache import EmbeddingCache
from everken.store.rows import Row, Rows, Windows

_EXAMPLES_PER_CHUNK = 16


@dataclass
class _Example:
    row: Row
    content: Any
    cutter: Cutter | None
    """Only for a long one."""
    places: list[Place] = field(default_factory=list)
    futures: list[Future[np.ndarray]] = field(default_factory=list)
    """One, or one for each window. Only while it waits for the encoder."""


_Chunk = list[_Example | BadExample]


class Embedder:
    """Embeds with a model's encoder, or with the one chosen for a new model. Threads may share it.

    An example is encoded only if neither the model nor the cache has its embedding, and the
    encoder is loaded only then.
    """

    def __init__(
        self,
        choice: EncoderChoice,
        stored: Callable[[], EncoderSpec | None] = lambda: None,
        where: str = "the model",
    ) -> None:
        self.choice, self._stored, self._where = choice, stored, where
        self.cache: EmbeddingCache | None = None
        """In place of the shared one."""
        self.columns: Callable[[], Mapping[str, list[str]]] = dict
        """Those of a table that the model was taught from."""
        self.observe_batch: Callable[[int], None] = lambda size: None
        self._batchers: dict[tuple[int, Encoder], Batcher] = {}
        self._filler = Filler()

    def spec(self, stored: EncoderSpec | None = None) -> EncoderSpec | None:
        """The model's encoder or, for a new model, the chosen one. None if there is neither.

        A caller that has just read the model's own passes it as `stored`, to save opening the file.
        """
        return self.choice.reconcile(stored or self._stored(), self._where)

    def read(
        self,
        purpose: Purpose,
        inputs: Any,
        labels: Any = None,
        shots: int | None = None,
        options: Mapping[str, Any] | None = None,
        stored: EncoderSpec | None = None,
        by_language: bool = True,
    ) -> tuple[EncoderSpec, Iterator[Part]]:
        """The encoder, and the inputs. In a new model, the first of them may settle the encoder.

        Texts may settle it `by_language`, but only where the result records which one it was.
        """
        if shots is not None and shots < 1:
            raise EverkenError(f"shots must be at least 1, not {shots}")
        spec = self.spec(stored)
        reads, options = spec.reads if spec else None, options or {}
        reading = Reading(purpose, reads, remembered=self.columns, **options)
        parts = read_inputs(inputs, labels, reading)
        parts = parts if shots is None else first_shots(parts, shots)
        if spec is not None:
            return spec, parts
        if (first := next(parts, None)) is None:
            raise EverkenError(f"there are no usable examples to {purpose}")
        if isinstance(first, Vectors):
            spec = self.choice.for_vectors(maker_of(first), first.values.shape[1])
        elif isinstance(first, Text) and by_language:
            given = [first, *parts]
            texts = [part.text for part in given if isinstance(part, Text)]
            return self.choice.for_texts(texts), iter(given)
        else:
            spec = self.choice.for_modality(usual_modality(first))
        return spec, chain([first], parts)

    def digests(
        self, inputs: Any, options: Mapping[str, Any], spec: EncoderSpec
    ) -> Iterator[tuple[bytes, str]]:
        """With their sources: of every split, whatever the labels. Nothing is encoded."""
        for part in self.read("predict", inputs, options=options, stored=spec)[1]:
            if isinstance(part, Vectors):
                yield from ((part.digest_of(n), part.source_of(n)) for n in range(len(part.labels)))
            else:
                require_kind(spec.reads, part, source := printable(part.source or "input"))
                yield digest_of(modality_of(spec.reads).content(part)), source

    def embed(self, spec: EncoderSpec, parts: Iterable[Part], job: Job) -> Iterator[Rows]:
        cache = self.cache or EmbeddingCache.shared()
        cache = EmbeddingCache(cache.folder, limit=0) if job.caches == "nothing" else cache
        watch, legibility = modality_of(spec.reads).watch(), Legibility(spec, self.choice.open)
        for are_vectors, group in groupby(parts, key=lambda part: isinstance(part, Vectors)):
            if are_vectors:
                for vectors in cast(Iterator[Vectors], group):
                    admit(vectors, spec, vouched_for=bool(self.choice.name))
                    yield from vector_rows(vectors, job, cutter_of(spec) is not None)
            else:
                items = cast(Iterator[Item], group)
                yield from self._encoded(spec, items, job, cache, watch, legibility)
        for note in [] if job.quiet else [*watch.notes(), *legibility.notes()]:
            warn(note)

    def _encoded(
        self,
        spec: EncoderSpec,
        items: Iterator[Item],
        job: Job,
        cache: EmbeddingCache,
        watch: Watch,
        legibility: Legibility,
    ) -> Iterator[Rows]:
        """This thread reads ahead, far enough to keep the encoder's workers busy."""
        encoder, size, ahead = self.choice.open(spec), _EXAMPLES_PER_CHUNK, 0
        waiting: deque[_Chunk] = deque()
        key = spec.cache_key

        def prepared(one: _Example) -> Any:
            ready = encoder.prepare(one.content, one.row.source)
            watch.see(one.row.source, one.content, ready)
            return ready

        def preparations(one: _Example) -> list[Callable[[], Any]]:
            if one.cutter is None:
                return [partial(prepared, one)]
            try:
                windows = one.cutter.windows(one.content, one.row.source)
            except BadExample:  # so that it is raised again in its turn
                return [partial(prepared, one)]
            one.places = [place for place, _ in windows]
            return [partial(encoder.prepare, part, one.row.source) for _, part in windows]

        def keep(one: _Example) -> None:
            futures, one.futures = one.futures, []
            if not futures:
                return
            embeddings = [future.result() for future in futures]
            if not np.isfinite(embeddings if one.places else embeddings[0]).all():
                raise BadExample(f"{one.row.source}: the encoder gave NaN for it")
            windows = None
            if one.places:
                filler = self._filler.of(encoder)
                windows = windows_of(np.array(embeddings), one.places, one.row.text, filler)
            one.row = one.row._replace(embedding=embeddings[0], windows=windows)
            job.encoded += 1
            if job.caches == "all" or isinstance(one.content, bytes | str):
                cache.put(one.row.digest, key, embeddings[0])
                if windows:
                    cache.put_bytes(one.row.digest, key + WINDOWS_VERSION, windows.to_bytes())

        try:
            while (some := list(islice(items, size))) or waiting:
                if some:
                    waiting.append([_opened(spec, item, job, legibility) for item in some])
                if some and (new := self._unknown(encoder, waiting[-1], job, cache)):
                    batcher, each = self._batcher(encoder), list(map(preparations, new))
                    futures = iter(batcher.submit([*chain.from_iterable(each)], job.urgent))
                    for one, its in zip(new, each, strict=True):
                        one.futures = list(islice(futures, len(its)))
                    size = max(size, encoder.batch)
                    ahead = -(-2 * encoder.workers * encoder.batch // size)
                    if work := job.meanwhile:
                        job.meanwhile = None
                        with leaving_cores(len(new)):
                            work()
                if not some or len(waiting) > ahead:
                    yield from _finished(waiting[0], keep, job)
                    waiting.popleft()
        finally:  # what has been encoded is kept for the next attempt
            left = (one for one in chain.from_iterable(waiting) if isinstance(one, _Example))
            for one in [one for one in left if not sum(map(Future.cancel, one.futures))]:
                if not any(future.exception() for future in one.futures):
                    with suppress(BadExample):
                        keep(one)

    def _unknown(
        self, encoder: Encoder, chunk: _Chunk, job: Job, cache: EmbeddingCache
    ) -> list[_Example]:
        """Those to encode. The others get their embeddings here."""
        examples, unknown = [one for one in chunk if isinstance(one, _Example)], []
        held = job.known([one.row.digest for one in examples]) if job.known else {}
        key = encoder.spec.cache_key
        for one in examples:
            found = None if one.cutter else held.get(one.row.digest)
            if found is None and (found := cache.get(one.row.digest, key)) is not None:
                self.choice.verify(encoder)
            cut = cache.get_bytes(one.row.digest, key + WINDOWS_VERSION) if one.cutter else None
            if found is None or (one.cutter and cut is None):
                unknown.append(one)
            else:
                windows = Windows.from_bytes(cut, len(found)) if cut else None
                one.row = one.row._replace(embedding=found, windows=windows)
        return unknown

    def _batcher(self, encoder: Encoder) -> Batcher:
        encoder.load()  # in this thread, where Ctrl-C can stop a download
        if (key := (os.getpid(), encoder)) not in self._batchers:  # a fork inherits no workers
            self._batchers.setdefault(key, Batcher(encoder, self.observe_batch))
        return self._batchers[key]


def _opened(
    spec: EncoderSpec, item: Item, job: Job, legibility: Legibility
) -> _Example | BadExample:
    source, modality = printable(item.source or "input"), modality_of(spec.reads)
    require_kind(spec.reads, item, source)
    try:
        label, content = job.label(item.label, source), modality.content(item)
        text = content if isinstance(content, str) else None
        illegible = text is not None and not legibility.admits(text, source, job.teaches)
    except BadExample as error:
        return error
    row = Row(digest_of(content), label, source, np.empty(0), item.location, text, None, illegible)
    cutter = cutter_of(spec) if job.cuts and not illegible else None
    return _Example(row, content, cutter if cutter and cutter.is_long(content) else None)


def _finished(chunk: _Chunk, keep: Callable[[_Example], None], job: Job) -> Iterator[Rows]:
    rows: list[Row] = []
    for one in chunk:
        try:
            if isinstance(one, BadExample):
                raise one
            keep(one)
            rows.append(one.row)
        except BadExample as error:
            if rows:  # a bad example must not lose those before it
                yield Rows.of(rows)
                rows = []
            job.refuse_or_skip(error)
    if job.progress:
        job.progress(len(chunk))
    if rows:
        yield Rows.of(rows)
