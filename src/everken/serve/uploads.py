"""Uploaded files as examples. What a file holds is decided by the readers that the command uses."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from everken.errors import BadExample, EverkenError, TooLarge, printable
from everken.serve import limits
from everken.sources.folders import PHOTO_SUFFIXES, is_clutter
from everken.sources.in_memory import read_in_memory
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


def unpacked(uploads: Sequence[Upload], reading: Reading) -> list[Photo | Text]:
    """The examples in the uploads. They stay in memory, so a kill leaves none behind."""
    examples: list[Photo | Text] = []
    for upload in uploads:
        if upload.holds_examples(reading.reads):
            examples += _unpack(upload, reading)
        else:
            examples.append(upload.photo())
        if len(examples) > limits.UNPACKED:
            raise TooLarge(f"{upload.name}: past the limit of {limits.UNPACKED:,} examples")
    return examples


def _unpack(upload: Upload, reading: Reading) -> Iterator[Photo | Text]:
    if upload.name.lower().endswith(".npz"):
        raise BadExample(f"{upload.name}: holds vectors; send those as JSON `embeddings`")
    try:
        found = read_in_memory(*upload, replace(reading, confined=True), limits.BODY_BYTES)
        parts = list(islice(found, limits.UNPACKED + 1))
    except BadExample:
        raise
    except EverkenError as error:
        raise BadExample(str(error)) from error
    for part in parts:
        assert not isinstance(part, Vectors)
        # An uploaded photo cannot be found again, so it has no location.
        yield part if isinstance(part, Text) else replace(part, is_file=False, location=None)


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
