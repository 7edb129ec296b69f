"""Embeddings from any model: arrays in memory, and .npz files."""

import json
import math
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from itertools import count, repeat
from numbers import Number
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from everken.errors import Conflict, EverkenError, cause, option
from everken.files import replacing
from everken.sources.archives import Archive
from everken.sources.items import Vectors, open_file
from everken.sources.labels import label_text

NPZ_VERSION = 1
MAX_WIDTH = 8192
_PACKED = ("locations", "texts")


def is_vector(thing: Any) -> bool:
    if isinstance(thing, np.ndarray):
        return thing.ndim == 1 and thing.dtype.kind not in "OUT"
    return isinstance(thing, list | tuple) and bool(thing) and isinstance(thing[0], Number)


def as_matrix(values: Any, source: str) -> np.ndarray:
    """One vector or many as float32 [N, D]. Rows are checked for NaN when they are used."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise EverkenError(f"{source}: the embeddings differ in width") from error
    if array.dtype.kind not in "fiub":
        raise EverkenError(f"{source}: embeddings must be real numbers, not {array.dtype}")
    if array.ndim not in (1, 2) or array.size == 0:
        raise EverkenError(f"{source}: expected embeddings as [rows, width], got {array.shape}")
    if array.shape[-1] > MAX_WIDTH:
        raise EverkenError(f"{source}: width {array.shape[-1]} is past the limit of {MAX_WIDTH}")
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(np.atleast_2d(array), dtype=np.float32)


def read_npz(path: Path) -> Vectors:
    """Whole, for a caller that picks rows."""
    (whole,) = vector_blocks(path, sys.maxsize)
    return whole


def vector_blocks(path: Path, size: int = 4096) -> Iterator[Vectors]:
    """The rows of an .npz or .npy file, `size` at a time."""
    try:
        with open_file(path) as file:
            if path.suffix.lower() == ".npy":
                yield from _vectors(str(path), {"embeddings": lambda: file}, size)
                return
            if not zipfile.is_zipfile(file):
                raise EverkenError(f"{path}: not an .npz file")
            Archive(file, str(path))  # for the limits of a zip file
            with zipfile.ZipFile(file) as zipped:
                arrays = {
                    n.removesuffix(".npy"): partial(zipped.open, n) for n in zipped.namelist()
                }
                yield from _vectors(str(path), arrays, size)
    except (ValueError, TypeError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise EverkenError(f"{path}: {cause(error)}") from error


def _array_blocks(file: IO[bytes], size: int) -> tuple[tuple[int, ...], Iterator[np.ndarray]]:
    """An array's shape, and its rows in blocks. NumPy itself would read or map them all."""
    is_short = npy.read_magic(file) == (1, 0)
    header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
    shape, by_column, kind = header(file)
    if kind.hasobject:
        raise ValueError("holds a pickle; save labels as np.array(labels, dtype=str)")

    def blocks() -> Iterator[np.ndarray]:
        with tempfile.TemporaryFile() if by_column else nullcontext(file) as copy:
            if by_column:  # as pandas lays them out. A zip file cannot go back and forth.
                shutil.copyfileobj(file, copy)
            for first in range(0, shape[0], size):
                rows, pieces = min(size, shape[0] - first), []
                for column in range(math.prod(shape[1:])) if by_column else ():
                    copy.seek((column * shape[0] + first) * kind.itemsize)
                    pieces.append(copy.read(rows * kind.itemsize))
                data = b"".join(pieces) or file.read(rows * math.prod(shape[1:]) * kind.itemsize)
                yield np.ndarray((rows, *shape[1:]), kind, data, order="F" if by_column else "C")

    return shape, blocks()


def _vectors(source: str, arrays: Mapping[str, Any], size: int) -> Iterator[Vectors]:
    if "embeddings" not in arrays:
        raise EverkenError(f"{source}: no array named 'embeddings' among {list(arrays)}")
    ours, whole_path = "everken_version" in arrays, os.path.abspath(source)
    if ours and int(npy.read_array(arrays["everken_version"]())) > NPZ_VERSION:
        raise EverkenError(f"{source}: written by a newer everken; upgrade to read it")
    shape, blocks = _array_blocks(file := arrays["embeddings"](), size)
    if len(shape) != 2 or min(shape) < 1 or shape[1] > MAX_WIDTH:  # one vector, or a fault
        file.seek(0)
        blocks = iter([one := as_matrix(npy.read_array(file), source)])
        shape = one.shape

    def column(name: str) -> Iterator[list[str] | None]:
        if name not in arrays or (name == "digests" and not ours):
            return repeat(None)
        own, cells = _array_blocks(arrays[name](), size)
        if own not in (shape[:1], (shape[0], 1)):
            raise EverkenError(f"{source}: {shape[0]} embeddings, but {name} is {own}")
        return ([label_text(c, source) or "" for c in some.ravel().tolist()] for some in cells)

    encoder = str(npy.read_array(arrays["encoder"]())) if ours else None
    locations, texts = (_unpacked(arrays.get(n) if ours else None, shape[0]) for n in _PACKED)
    if packed := ours and "windows" in arrays and arrays["windows"]():
        _array_blocks(packed, size)  # to pass its header
    columns = zip(
        blocks, *map(column, ("labels", "sources", "digests", "window_sizes")), strict=False
    )
    for first, (values, labels, sources, digests, sizes) in zip(count(0, size), columns):
        rows = range(first, end := first + len(values))
        yield Vectors(
            source,
            as_matrix(values, source),
            [label or None for label in labels or [""] * len(values)],
            sources or [f"{source}[{row}]" for row in rows],
            digests and [bytes.fromhex(digest) for digest in digests],
            encoder,
            locations and locations[first:end],
            texts and texts[first:end],
            [f"{whole_path}[{row}]" for row in rows],
            [packed.read(int(n)) or None for n in sizes] if packed and sizes else None,
        )


def _packed(column: list[str | None]) -> np.ndarray:
    """A JSON list as bytes, since an array of strings pads every row to the longest."""
    return np.frombuffer(json.dumps(column).encode(), np.uint8)


def _unpacked(opened: Any, rows: int) -> list[str | None] | None:
    if opened is None:
        return None
    column = json.loads(npy.read_array(opened()).tobytes())
    if len(column) != rows or not all(isinstance(cell, str | None) for cell in column):
        raise ValueError(f"{rows} embeddings, but not as many texts or locations")
    return column


def check_npz_destination(path: Path, overwrite: bool) -> None:
    if path.suffix != ".npz" or not path.parent.is_dir() or path.is_dir():
        raise EverkenError(f"{path}: the output must end in .npz, in a folder that exists")
    if overwrite or not path.exists() or not path.stat().st_size:
        return
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as file:
        if "everken_version.npy" in file.namelist():
            return
    raise Conflict(
        f"{path}: was not written by `embed`; name a new file, or use {option('overwrite')}"
    )


def write_npz(path: Path, vectors: Vectors, model: Path | None = None) -> None:
    """Replaces `path` only once the new file is whole."""
    rows = range(len(vectors.values))
    optional = {"locations": vectors.locations, "texts": vectors.texts}
    extras: dict[str, Any] = {
        name: _packed(column) for name, column in optional.items() if column and any(column)
    }
    if windows := [one or b"" for one in vectors.windows or ()]:
        extras["windows"] = np.frombuffer(b"".join(windows), np.uint8)
        extras["window_sizes"] = np.array(list(map(len, windows)))
    with replacing(path, like=model) as file:
        np.savez(
            file,
            everken_version=NPZ_VERSION,
            embeddings=vectors.values,
            labels=np.array([label or "" for label in vectors.labels]),
            sources=np.array([vectors.source_of(row) for row in rows]),
            digests=np.array([vectors.digest_of(row).hex() for row in rows], dtype="S"),
            encoder=str(vectors.encoder),
            **extras,
        )
