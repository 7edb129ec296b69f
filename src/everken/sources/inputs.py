"""Whatever a caller passes as examples, as a stream of photos, texts and vectors."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from everken.errors import EverkenError, cause, option, warn
from everken.sources.folders import suffix_of
from everken.sources.frames import is_table, read_table
from everken.sources.items import MAX_FILE_BYTES, Media, Part, Text, Vectors, labels_of, with_labels
from everken.sources.labels import is_missing, label_text, normalised
from everken.sources.layouts import CONTAINER_SUFFIXES, at_depth, read_layout
from everken.sources.log import Log
from everken.sources.pixels import as_array, is_tensor, photo_in_memory, photos_in_array
from everken.sources.reading import Reading
from everken.sources.strings import are_texts
from everken.sources.vectors import as_matrix, is_vector

__all__ = ["Part", "Reading", "first_shots", "read_inputs"]
_LOOKED_AT = 1000


def read_inputs(inputs: Any, labels: Any = None, reading: Reading | None = None) -> Iterator[Part]:
    """`labels` is one for all, or one each, and overrides the sources' own."""
    reading = reading or Reading()
    reading = replace(reading, labels_given=reading.labels_given or labels is not None)
    each = None if labels is None or _is_one_label(labels) else _label_list(labels)
    names = None if reading.sources is None else _name_list(reading.sources)
    counted = each if each is not None else names
    parts = _Inputs(reading, None if counted is None else len(counted)).parts(inputs, "input")
    if each is not None:
        parts = _one_each(parts, each, "labels", with_labels)
    elif labels is not None:
        parts = _one_for_all(parts, labels, inputs)
    return parts if names is None else _one_each(parts, names, "sources", _with_sources)


def _is_one_label(labels: Any) -> bool:
    if isinstance(labels, str | bytes) or getattr(labels, "ndim", None) == 0:
        return True
    return not (isinstance(labels, Iterable) or hasattr(labels, "__getitem__"))


def _label_list(labels: Any) -> list[str | None]:
    if isinstance(labels, Mapping | set):
        raise EverkenError(f"labels must be in the examples' order, not a {type(labels).__name__}")
    if hasattr(labels, "columns"):  # iterating over a data frame gives its headings
        labels = np.asarray(labels)
    if isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype.kind in "iu":
        return list(map(str, labels.tolist()))
    values = labels.tolist() if hasattr(labels, "tolist") else labels
    return [
        value if type(value) is str else label_text(value, f"input[{place}]")
        for place, value in enumerate(values)
    ]


def _name_list(sources: Any) -> list[str]:
    return [str(sources)] if isinstance(sources, str | os.PathLike) else list(map(str, sources))


def _one_for_all(parts: Iterator[Part], value: Any, inputs: Any) -> Iterator[Part]:
    if (label := label_text(value)) is None:
        raise EverkenError(f"the label is missing ({value})")
    if is_table(inputs) and label in getattr(
        inputs, "column_names", getattr(inputs, "columns", ())
    ):
        warn(f"all are labelled {label!r}; to read that column, use {option('label_column')}")
    return (with_labels(part, [label] * len(labels_of(part))) for part in parts)


def _one_each(
    parts: Iterator[Part], values: list[Any], what: str, apply: Callable[[Part, list[Any]], Part]
) -> Iterator[Part]:
    used = 0
    for part in parts:
        first, used = used, used + len(labels_of(part))
        if used <= len(values):
            yield apply(part, values[first:used])
    if used != len(values):
        raise EverkenError(f"there are {used} examples but {len(values)} {what}")


def _with_sources(part: Part, names: list[str]) -> Part:
    if isinstance(part, Vectors):
        return replace(part, sources=names)
    return replace(part, source=names[0])


@dataclass(frozen=True)
class _Inputs:
    reading: Reading
    expected: int | None
    """How many examples there should be, which settles what an array's shape leaves open."""
    are_texts: bool | None = None
    """What the strings of the list that is being read were found to be."""

    def _is_text(self, string: str) -> bool:
        found = self.are_texts
        return are_texts([string], self.reading.reads, False) if found is None else found

    def parts(self, thing: Any, name: str) -> Iterator[Part]:
        if isinstance(thing, Media | Vectors):
            yield thing
        elif isinstance(thing, Text):
            label = label_text(thing.label, name)
            yield replace(thing, label=label, source=thing.source or name)
        elif isinstance(thing, str) and self._is_text(thing):
            yield Text(thing, source=name)
        elif self.are_texts and is_missing(thing):
            yield Text("", source=name)
        elif isinstance(thing, str | os.PathLike):
            if thing == "":  # which `Path` would take for the working folder
                raise EverkenError(f"{name}: the path is empty")
            yield from read_layout(Path(thing), self.reading)
        elif isinstance(thing, bytes | bytearray | memoryview):
            yield Media(name, None, lambda: bytes(thing))
        elif hasattr(thing, "getexif") and (photo := photo_in_memory(thing, name)):
            yield photo
        elif is_table(thing := self._series_as_frame(thing)):
            yield from at_depth(read_table(thing, name, self.reading, Log()), self.reading)
        elif callable(getattr(thing, "read", None)):
            yield from self._open_file(thing, name)
        elif _is_numeric(thing):
            yield from self._array(thing, name)
        elif is_vector(thing):
            yield Vectors(name, as_matrix(thing, name), [None])
        elif isinstance(thing, Iterable):
            yield from self._members(thing, name)
        else:
            kind = type(thing).__name__
            raise EverkenError(f"{name}: expected a path, image or array, not {kind}")

    def _series_as_frame(self, thing: Any) -> Any:
        """A column of a text model's frame holds texts, whatever they say."""
        if not hasattr(thing, "to_frame") or isinstance(thing, list):
            return thing
        cells = [cell for cell in islice(thing, _LOOKED_AT) if not is_missing(cell)]
        strings, reads = [cell for cell in cells if isinstance(cell, str)], self.reading.reads
        if reads == "vectors" or (cells and not strings):
            return thing
        holds_texts = reads == "text" or are_texts(strings, reads, labelled=True)
        return thing.to_frame(name="text" if holds_texts else "path")

    def _members(self, things: Iterable[Any], name: str) -> Iterator[Part]:
        each, first = self, list(islice(members := iter(things), 1))
        if first and (isinstance(first[0], str) or isinstance(things, list | tuple)):
            first += islice(members, _LOOKED_AT)
        if strings := [member for member in first if isinstance(member, str)]:
            labelled = self.expected is not None
            each = replace(self, are_texts=are_texts(strings, self.reading.reads, labelled))
        if isinstance(things, list | tuple) and len(things) > 1:
            each = replace(each, expected=1 if self.expected == len(things) else None)
            if self.reading.reads is None and self._are_grey_photos(things):
                each = replace(each, reading=replace(self.reading, reads="photos"))
        for vectors, group in groupby(
            enumerate(chain(first, members)), key=lambda pair: is_vector(pair[1])
        ):
            if vectors:
                values = as_matrix([member for _, member in group], name)
                yield Vectors(name, values, [None] * len(values))
            else:
                for place, member in group:
                    yield from each.parts(member, f"{name}[{place}]")

    def _are_grey_photos(self, things: list[Any] | tuple[Any, ...]) -> bool:
        """Unless they are blocks of 8-bit embeddings, with a label for every row."""
        return all(map(_is_grey, things)) and self.expected != sum(map(len, things))

    def _array(self, thing: Any, name: str) -> Iterator[Part]:
        array, reads = as_array(thing), self.reading.reads
        one_grey = _is_grey(array) and len(array) > 1 and self.expected == 1
        if array.ndim in (3, 4) or (_is_grey(array) and reads == "photos"):
            yield from photos_in_array(thing, name, self.expected)
        elif one_grey and reads is None:
            yield from photos_in_array(thing, name, 1)
        else:
            values = as_matrix(array, name)
            if _is_grey(array) and reads is None and self.expected is None:
                warn(f"{name}: took {array.shape} for embeddings; pass a grey photo as [H, W, 1]")
            yield Vectors(name, values, [None] * len(values))

    def _open_file(self, file: Any, name: str) -> Iterator[Part]:
        """A photo is read whole and at once, since its owner may close the file."""
        path = getattr(file, "name", None)
        name = str(path) if isinstance(path, str | os.PathLike) else name
        if suffix_of(name) in CONTAINER_SUFFIXES and os.path.isfile(name):
            yield from read_layout(Path(name), self.reading)
            return
        try:
            if hasattr(file, "seekable") and file.seekable():
                file.seek(0)
            data = b"" if file.read(0) == "" else _read_whole(file)
        except (OSError, ValueError) as error:
            raise EverkenError(f"{name}: {cause(error)}") from error
        if not data:
            raise EverkenError(f"{name}: the file is empty, or is not open in binary mode ('rb')")
        yield Media(name, None, lambda: data)


def _read_whole(file: Any) -> bytes:
    data = bytearray()
    while block := file.read(2**24):
        data += block
        if len(data) > MAX_FILE_BYTES:
            raise ValueError("larger than the limit of 1 GiB for a file")
    return bytes(data)


def _is_numeric(thing: Any) -> bool:
    if is_tensor(thing):
        return True
    return hasattr(thing, "__array__") and np.asarray(thing).dtype.kind not in "OUT"


def _is_grey(thing: Any) -> bool:
    return getattr(thing, "ndim", 0) == 2 and str(getattr(thing, "dtype", "")).endswith("uint8")


def first_shots(parts: Iterable[Part], shots: int) -> Iterator[Part]:
    """Only the first `shots` examples of each class. Files go by name, and rows in order."""
    seen: Counter[str] = Counter()

    def wanted(label: str | None) -> bool:
        if label is None:
            return True
        seen[normalised(label)] += 1
        return seen[normalised(label)] <= shots

    files: list[Media] = []
    for part in parts:
        if isinstance(part, Vectors):
            yield part.pick([row for row, label in enumerate(part.labels) if wanted(label)])
        elif isinstance(part, Media) and part.is_file:
            files.append(part)
        elif wanted(part.label):
            yield part
    by_name = sorted(range(len(files)), key=lambda n: os.path.split(files[n].source)[::-1])
    yield from (files[n] for n in sorted(n for n in by_name if wanted(files[n].label)))
