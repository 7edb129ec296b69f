"""Embeddings from any model: arrays in memory, and .npz files."""

import json
import os
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from everken.errors import Conflict, EverkenError, cause, option
from everken.files import replacing
from everken.sources.items import Vectors
from everken.sources.labels import label_text

NPZ_VERSION = 1
MAX_WIDTH = 8192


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
    if not zipfile.is_zipfile(path):
        raise EverkenError(f"{path}: not an .npz file")
    try:
        with np.load(path, allow_pickle=False) as file:
            return _vectors(str(path), file)
    except (ValueError, TypeError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        hint = "; save labels as np.array(labels, dtype=str)" if "pickle" in str(error) else ""
        raise EverkenError(f"{path}: {cause(error)}{hint}") from error


def _vectors(source: str, file: Any) -> Vectors:
    if "embeddings" not in file:
        raise EverkenError(f"{source}: no array named 'embeddings' among {list(file)}")
    ours = "everken_version" in file
    if ours and int(file["everken_version"]) > NPZ_VERSION:
        raise EverkenError(f"{source}: written by a newer everken; upgrade to read it")
    values = as_matrix(file["embeddings"], source)

    def column(name: str) -> list[str] | None:
        if name not in file:
            return None
        array = file[name]
        if array.shape not in ((len(values),), (len(values), 1)):
            raise EverkenError(f"{source}: {len(values)} embeddings, but {name} is {array.shape}")
        return [label_text(cell, source) or "" for cell in array.ravel().tolist()]

    labels = [label or None for label in column("labels") or [""] * len(values)]
    digests = column("digests") if ours else None
    whole_path = os.path.abspath(source)
    return Vectors(
        source,
        values,
        labels,
        column("sources"),
        [bytes.fromhex(digest) for digest in digests] if digests else None,
        str(file["encoder"]) if ours else None,
        locations=_unpacked(file, "locations", len(values)) if ours else None,
        texts=_unpacked(file, "texts", len(values)) if ours else None,
        addresses=[f"{whole_path}[{row}]" for row in range(len(values))],
    )


def _packed(column: list[str | None]) -> np.ndarray:
    """A JSON list as bytes, since an array of strings pads every row to the longest."""
    return np.frombuffer(json.dumps(column).encode(), np.uint8)


def _unpacked(file: Any, name: str, rows: int) -> list[str | None] | None:
    if name not in file:
        return None
    column = json.loads(file[name].tobytes())
    if len(column) != rows or not all(isinstance(cell, str | None) for cell in column):
        raise ValueError(f"{rows} embeddings, but not as many {name}")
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
