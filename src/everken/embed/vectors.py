"""Inputs that are embeddings already."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from everken.embed.job import Job
from everken.encoders import EncoderSpec, require_same
from everken.errors import BadExample, EverkenError, printable, warn
from everken.sources.items import Vectors
from everken.store.records import CHUNK_ROWS
from everken.store.rows import Rows, Windows

# Squares of anything larger would overflow float32, which exported graphs compute in.
_LARGEST_VALUE = 1e15


def maker_of(vectors: Vectors) -> EncoderSpec | None:
    """The encoder that an .npz names, if any."""
    spec = EncoderSpec.from_json(vectors.encoder, vectors.source) if vectors.encoder else None
    return spec if spec and spec.reads != "vectors" else None


def admit(vectors: Vectors, spec: EncoderSpec, vouched_for: bool) -> None:
    """Refuse vectors of another encoder or width. A user who names the encoder vouches for them."""
    width, source, theirs = vectors.values.shape[1], vectors.source, maker_of(vectors)
    has_encoder = spec.reads != "vectors"
    if has_encoder and theirs:
        require_same(spec, theirs, source)
    if width != spec.dim:
        raise EverkenError(
            f"{source}: embeddings of width {width}, but the model's have {spec.dim}"
        )
    if vouched_for or not source.lower().endswith(".npz"):
        return
    if has_encoder and not theirs:
        warn(f"{source}: names no encoder; taking it for {spec.name}")
    elif theirs and not has_encoder:
        warn(f"{source}: made by {theirs.name}; taking the model's plain vectors for the same")


def _windows(vectors: Vectors, row: int) -> Windows | None:
    if not (stored := vectors.windows and vectors.windows[row]):
        return None
    with suppress(ValueError):
        windows = Windows.from_bytes(stored, vectors.values.shape[1])
        if all(np.isfinite(column).all() for column in windows) and windows.floor.max() < 1:
            return windows
    raise EverkenError(f"{vectors.source}: its windows are damaged")


def vector_rows(vectors: Vectors, job: Job, has_windows: bool) -> Iterator[Rows]:
    cleaned: dict[str | None, str] = {}
    name = printable(vectors.source)

    def rows(start: int, end: int) -> Iterator[Rows]:
        if kept := range(start, end):
            yield Rows(
                vectors.digests_of(start, end),
                list(map(cleaned.__getitem__, vectors.labels[start:end])),
                list(map(printable, vectors.sources[start:end]))
                if vectors.sources
                else [f"{name}[{row}]" for row in kept],
                vectors.values[start:end],
                vectors.locations and vectors.locations[start:end],
                vectors.texts and vectors.texts[start:end],
                [_windows(vectors, row) for row in kept]
                if vectors.windows and has_windows
                else None,
            )

    for first in range(0, len(vectors.values), CHUNK_ROWS):
        block, start = vectors.values[first : first + CHUNK_ROWS], first
        usable = np.abs(block).max(axis=1) <= _LARGEST_VALUE
        for row, finite in enumerate(usable.tolist(), first):
            try:
                if not finite:
                    where = vectors.source_of(row)
                    raise BadExample(f"{where}: the embedding holds NaN or a value beyond ±1e15")
                if (label := vectors.labels[row]) not in cleaned:
                    cleaned[label] = job.label(label, printable(vectors.source_of(row)))
            except BadExample as error:
                yield from rows(start, row)  # a bad example must not lose those before it
                start = row + 1
                job.refuse_or_skip(error)
        yield from rows(start, first + len(block))
