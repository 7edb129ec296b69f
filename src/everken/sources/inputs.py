"""Whatever a caller passes as examples, as a stream of photos and vectors."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from everken.errors import BadExample, EverkenError
from everken.sources import read_source
from everken.sources.items import Part, Photo, Text, Vectors
from everken.sources.labels import normalised
from everken.sources.reading import Reading
from everken.sources.vectors import as_matrix, read_npz

__all__ = ["Part", "Reading", "first_shots", "read_inputs"]


def read_inputs(
    inputs: Any, labels: Any = None, reading: Reading | None = None, *, grey_photos: bool = False
) -> Iterator[Part]:
    """`labels` is one for all, or one each. With `grey_photos`, a 2-D uint8 array is a photo."""
    parts = _parts(inputs, "input", grey_photos or (reading or Reading()).reads == "photos")
    if labels is None:
        return parts
    if isinstance(labels, str | Number):
        return (_relabelled(part, [str(labels)] * _size(part)) for part in parts)
    return _label_each(parts, labels.tolist() if hasattr(labels, "tolist") else list(labels))


def _label_each(parts: Iterator[Part], labels: list[Any]) -> Iterator[Part]:
    used = 0
    for part in parts:
        given = labels[used : used + _size(part)]
        used += _size(part)
        if used <= len(labels):
            yield _relabelled(part, [None if label is None else str(label) for label in given])
    if used != len(labels):
        raise EverkenError(f"there are {used} examples but {len(labels)} labels")


def _size(part: Part) -> int:
    return len(part.values) if isinstance(part, Vectors) else 1


def _relabelled(part: Part, labels: list[Any]) -> Part:
    if isinstance(part, Vectors):
        return replace(part, labels=labels)
    if isinstance(part, Text):
        return replace(part, label=labels[0])
    return replace(part, label=labels[0], guessed=False)


def _parts(thing: Any, name: str, grey_photos: bool) -> Iterator[Part]:
    if isinstance(thing, Photo | Vectors):
        yield thing
    elif isinstance(thing, Text):
        yield replace(thing, source=thing.source or name)
    elif isinstance(thing, str | os.PathLike):
        path = Path(thing)
        is_npz = path.suffix.lower() == ".npz" and path.is_file()
        yield from [read_npz(path)] if is_npz else read_source(path)
    elif isinstance(thing, bytes):
        yield Photo(name, None, lambda: thing)
    elif hasattr(thing, "getexif"):  # a Pillow image, known without importing Pillow
        yield Photo(getattr(thing, "filename", "") or name, None, lambda: thing)
    elif hasattr(thing, "__array__") and np.asarray(thing).dtype.kind not in "OU":
        yield from _array_parts(np.asarray(thing), name, grey_photos)
    elif _is_vector(thing):
        yield Vectors(name, as_matrix(thing, name), [None])
    elif isinstance(thing, Iterable):
        for vectors, group in groupby(enumerate(thing), key=lambda pair: _is_vector(pair[1])):
            if vectors:
                values = as_matrix([member for _, member in group], name)
                yield Vectors(name, values, [None] * len(values))
            else:
                for place, member in group:
                    yield from _parts(member, f"{name}[{place}]", grey_photos)
    else:
        raise EverkenError(f"{name}: expected a path, image or array, not {type(thing).__name__}")


def _is_vector(thing: Any) -> bool:
    if isinstance(thing, np.ndarray):
        return thing.ndim == 1 and thing.dtype.kind not in "OU"
    return isinstance(thing, list | tuple) and bool(thing) and isinstance(thing[0], Number)


def _array_parts(array: np.ndarray, name: str, grey_photos: bool) -> Iterator[Part]:
    grey = array.ndim == 2 and array.dtype == np.uint8 and grey_photos
    if grey or (array.ndim == 3 and array.shape[2] in (1, 3, 4)):
        yield Photo(name, None, partial(_photo, array, name))
    elif array.ndim in (3, 4):
        for place, pixels in enumerate(array):
            yield Photo(f"{name}[{place}]", None, partial(_photo, pixels, f"{name}[{place}]"))
    else:
        values = as_matrix(array, name)
        yield Vectors(name, values, [None] * len(values))


def _photo(pixels: np.ndarray, name: str) -> Any:
    from PIL import Image

    if pixels.size == 0 or (pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4)):
        raise BadExample(f"{name}: a photo is [height, width, channels], not {pixels.shape}")
    white = 1 if pixels.dtype.kind in "fb" else 65535 if pixels.dtype == np.uint16 else 255
    if not (pixels.min() >= 0 and pixels.max() <= white):
        raise BadExample(f"{name}: {pixels.dtype} pixels must lie between 0 and {white}")
    if pixels.dtype != np.uint8:
        pixels = (pixels * (255 / white)).round().astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def first_shots(parts: Iterable[Part], shots: int) -> Iterator[Part]:
    """Only the first `shots` examples of each class. Files go by name, and rows in order."""
    seen: Counter[str] = Counter()

    def wanted(label: str | None) -> bool:
        if label is None:
            return True
        seen[normalised(label)] += 1
        return seen[normalised(label)] <= shots

    files: list[Photo] = []
    for part in parts:
        if isinstance(part, Vectors):
            yield part.pick([row for row, label in enumerate(part.labels) if wanted(label)])
        elif isinstance(part, Photo) and part.is_file:
            files.append(part)
        elif wanted(part.label):
            yield part
    by_name = sorted(range(len(files)), key=lambda n: os.path.split(files[n].source)[::-1])
    yield from (files[n] for n in sorted(n for n in by_name if wanted(files[n].label)))
