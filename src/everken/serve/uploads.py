"""Uploaded files as examples. What a file holds is decided by the readers that the command uses."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from everken.errors import BadExample, EverkenError, TooLarge, printable, warn
from everken.serve import limits
from everken.serve.notes import collecting
from everken.sources.folders import PHOTO_SUFFIXES, is_clutter
from everken.sources.inputs import read_inputs
from everken.sources.items import Photo, Text, Vectors
from everken.sources.layouts import CONTAINER_SUFFIXES, read_listing
from everken.sources.reading import Reading
from everken.sources.tables import LIST_SUFFIXES


class Upload(NamedTuple):
    name: str
    data: bytes

    def photo(self) -> Photo:
        return Photo(self.name, None, lambda: self.data)

    def holds_examples(self, reads: str | None) -> bool:
        """It is a zip or a list, rather than one photo."""
        return reads == "text" or self.name.lower().endswith(CONTAINER_SUFFIXES)


@contextmanager
def unpacked(uploads: Sequence[Upload], reading: Reading) -> Iterator[list[Photo | Text]]:
    """The examples in the uploads. Those from a zip can be loaded only inside this block."""
    with tempfile.TemporaryDirectory() as folder:
        examples: list[Photo | Text] = []
        for number, upload in enumerate(uploads):
            if upload.holds_examples(reading.reads):
                examples += _unpack(upload, Path(folder, str(number)), reading)
            else:
                examples.append(upload.photo())
            if len(examples) > limits.UNPACKED:
                raise TooLarge(f"{upload.name}: past the limit of {limits.UNPACKED:,} examples")
        yield examples


def _unpack(upload: Upload, folder: Path, reading: Reading) -> Iterator[Photo | Text]:
    # It keeps its name, which may become a label, but only as letters that are safe in any path.
    name = re.sub(r"[^\w .-]", "_", upload.name.rpartition("/")[2])[-60:].strip(" .") or "upload"
    folder.mkdir()
    (path := folder / name).write_bytes(upload.data)

    def as_uploaded(text: object) -> str:
        return str(text).replace(str(path), upload.name).replace(f"{folder}{os.sep}", "")

    def load(photo: Photo) -> bytes:
        try:
            return photo.load()
        except BadExample as error:
            raise BadExample(as_uploaded(error)) from error

    try:
        with collecting() as notes:
            found = read_inputs(path, None, replace(reading, confined=True))
            parts = list(islice(found, limits.UNPACKED + 1))
    except EverkenError as error:
        kind = TooLarge if isinstance(error, TooLarge) else BadExample
        raise kind(as_uploaded(error)) from error
    for note in notes:
        warn(as_uploaded(note))
    for part in parts:
        if isinstance(part, Vectors):
            raise BadExample(f"{upload.name}: holds vectors; send those as JSON `embeddings`")
        if isinstance(part, Text):
            yield replace(part, source=as_uploaded(part.source))
        else:
            yield Photo(as_uploaded(part.source), part.label, partial(load, part), part.guessed)


@dataclass
class Plan:
    """What `everken learn` would take from some folders. A photo in no class has a null label."""

    labels: dict[str, str | None] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plan_folders(paths: Sequence[str], label_files: Sequence[Upload], labelled: bool) -> Plan:
    """Each path starts with the name of the folder that was dropped."""
    folders: dict[str, list[str]] = {}
    for folder, _, name in (path.partition("/") for path in paths):
        folders.setdefault(folder, []).append(name)
    plan, reading = Plan(), Reading("learn" if labelled else "predict", "photos", confined=True)
    for folder, names in folders.items():
        lists = {
            one.name.removeprefix(f"{folder}/"): one.data
            for one in label_files
            if one.name.startswith(f"{folder}/")
        }
        try:
            for part in read_listing(folder, names, lists, reading, plan.notes.append):
                if isinstance(part, Photo):
                    plan.labels[part.source.replace(os.sep, "/")] = part.label
        except EverkenError as error:
            plan.left_out.append(str(error))
    for path in paths:
        if path not in plan.labels and not any(map(is_clutter, path.split("/")[1:])):
            plan.left_out.append(f"{printable(path)}: {_why_left_out(path)}")
    return plan


def _why_left_out(path: str) -> str:
    suffix = os.path.splitext(path)[1].lower()
    if suffix in PHOTO_SUFFIXES:
        return "not in the part of its folder that is read"
    return "not a photo, so read only for labels" if suffix in LIST_SUFFIXES else "not a photo"
