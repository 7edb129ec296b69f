"""A model's encoder: which one it is, whether others agree with it, and running it."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import cast

import numpy as np

from everken.classifier.embedding import OnBad, PhotoEmbedder, refuse, rows_of, vector_rows
from everken.encoders import Runtime, identify, load_runtime, require_same
from everken.encoders.identity import DEFAULT_ENCODER, VECTORS, Identity, vector_identity
from everken.errors import EverkenError, EverkenWarning
from everken.sources.inputs import Part
from everken.sources.items import Photo, Vectors
from everken.store.tables import Rows

_PHOTOS_PER_CHUNK = 16


class EncoderChoice:
    """What the caller asked for, and the runtime loaded for it, kept between calls."""

    def __init__(self, name: str | None, device: str | None, int8: bool) -> None:
        self.name, self.device, self.int8 = name, device, int8
        self._loaded: dict[str, Runtime] = {}
        self._turn = threading.Lock()

    @cached_property
    def for_new_model(self) -> Identity:
        if self.name == VECTORS:
            return vector_identity(0)
        return identify(self.name or DEFAULT_ENCODER, self.int8)

    def reconcile(self, stored: Identity | None, where: str) -> Identity | None:
        """The model's encoder, at the place the caller named if that is the same one."""
        if stored is None:
            return self.for_new_model if self.name or self.int8 else None
        if self.int8 and not stored.int8:
            raise EverkenError(f"{where}: the model's encoder is {stored}, not an int8 one")
        if self.name in (None, stored.name):
            return stored
        if self.name == VECTORS:
            raise EverkenError(f"{where}: the model's encoder is {stored}, not {VECTORS}")
        self.int8 = stored.int8
        require_same(stored, self.for_new_model, where)
        return replace(self.for_new_model, dim=stored.dim)

    def runtime(self, identity: Identity) -> Runtime:
        with self._turn:
            if identity.fingerprint not in self._loaded:
                self._loaded[identity.fingerprint] = load_runtime(identity, self.device)
            return self._loaded[identity.fingerprint]


class Encoding:
    """One call's inputs. In a new model, the first of them settles the encoder."""

    def __init__(self, choice: EncoderChoice, identity: Identity | None) -> None:
        self.choice, self.identity = choice, identity

    def embedder(self, *, labelled: bool, on_bad: OnBad = refuse) -> PhotoEmbedder:
        self.identity = self.identity or self.choice.for_new_model
        runtime = partial(self.choice.runtime, self.identity)
        return PhotoEmbedder(self.identity, runtime, labelled=labelled, on_bad=on_bad)

    def admit(self, vectors: Vectors) -> None:
        """Refuse vectors of another encoder or width."""
        theirs = None
        if vectors.encoder is not None:
            theirs = Identity.from_json(vectors.encoder, vectors.source)
        self.identity = self.identity or theirs or vector_identity(0)
        for_photos, named = self.identity.kind != "vectors", theirs and theirs.kind != "vectors"
        if for_photos and theirs and named:
            require_same(self.identity, theirs, vectors.source)
        self.expect_width(vectors.values.shape[1], vectors.source)
        is_file = vectors.source.lower().endswith(".npz")
        if for_photos and is_file and not (named or self.choice.name):
            message = f"{vectors.source}: names no encoder; taking it for {self.identity.name}"
            warnings.warn(message, EverkenWarning, stacklevel=2)

    def expect_width(self, width: int, source: str) -> None:
        assert self.identity is not None
        if not self.identity.dim:
            plain = self.identity.kind == "vectors"
            self.identity = vector_identity(width) if plain else self._measured()
        if width != self.identity.dim:
            raise EverkenError(
                f"{source}: embeddings of width {width}, but the model's have {self.identity.dim}"
            )

    def _measured(self) -> Identity:
        assert self.identity is not None and self.identity.preprocessing is not None
        size, channels = self.identity.preprocessing.size, self.identity.preprocessing.channels
        blank = np.zeros((1, size, size, channels), np.uint8)
        return replace(self.identity, dim=self.choice.runtime(self.identity)(blank).shape[1])

    def rows(
        self,
        parts: Iterable[Part],
        *,
        labelled: bool,
        on_bad: OnBad,
        progress: Callable[[int], None],
    ) -> Iterator[Rows]:
        """Everything, embedded, in the order given."""
        for photos, group in groupby(parts, key=lambda part: isinstance(part, Photo)):
            if photos:
                embedded = self.embedder(labelled=labelled, on_bad=on_bad)(
                    cast(Iterator[Photo], group)
                )
                for rows in rows_of(embedded, _PHOTOS_PER_CHUNK):
                    progress(len(rows.labels))
                    self.note_width(rows.embeddings.shape[1])
                    yield rows
            else:
                for vectors in cast(Iterator[Vectors], group):
                    self.admit(vectors)
                    yield from vector_rows(vectors, labelled=labelled, on_bad=on_bad)

    def note_width(self, width: int) -> None:
        """A transformers backbone's width is known once it has encoded something."""
        assert self.identity is not None
        self.identity = replace(self.identity, dim=self.identity.dim or width)
