"""Uploaded files as examples. What a file holds is decided by the readers that the command uses."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from everken.errors import BadExample, EverkenError, TooLarge, printable
from everken.serve import limits
from everken.sources.folders import is_clutter
from everken.sources.in_memory import read_in_memory
from everken.sources.items import Item, Media, Text, Vectors
from everken.sources.layouts import CONTAINER_SUFFIXES, read_listing
from everken.sources.modalities import PHOTOS, Modality, file_modality
from everken.sources.reading import Reading
from everken.sources.tables import LIST_SUFFIXES


class Upload(NamedTuple):
    name: str
    data: bytes

    def photo(self) -> Media:
        return Media(self.name, None, lambda: self.data)

    def holds_examples(self, reads: str | None) -> bool:
        """It is a zip or a list, rather than one photo."""
        return reads == "text" or self.name.lower().endswith(CONTAINER_SUFFIXES)


def unpacked(uploads: Sequence[Upload], reading: Reading) -> list[Item]:
    """The examples in the uploads. They stay in memory, so a kill leaves none behind."""
    examples: list[Item] = []
    for upload in uploads:
        if upload.holds_examples(reading.reads):
            examples += _unpack(upload, reading)
        else:
            examples.append(upload.photo())
        if len(examples) > limits.UNPACKED:
            raise TooLarge(f"{upload.name}: past the limit of {limits.UNPACKED:,} examples")
    return examples


def _unpack(upload: Upload, reading: Reading) -> Iterator[Item]:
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


def plan_folders(
    paths: Sequence[str], label_files: Sequence[Upload], labelled: bool, reads: str | None
) -> Plan:
    """Each path starts with the name of the folder that was dropped."""
    folders: dict[str, list[str]] = {}
    for folder, _, name in (path.partition("/") for path in paths):
        folders.setdefault(folder, []).append(name)
    reads = "photos" if file_modality(reads) is PHOTOS else reads
    plan, reading = Plan(), Reading("learn" if labelled else "predict", reads, confined=True)
    for folder, names in folders.items():
        lists = {
            one.name.removeprefix(f"{folder}/"): one.data
            for one in label_files
            if one.name.startswith(f"{folder}/")
        }
        try:
            for part in read_listing(folder, names, lists, reading, plan.notes.append):
                if isinstance(part, Media):
                    plan.labels[part.source.replace(os.sep, "/")] = part.label
        except EverkenError as error:
            plan.left_out.append(str(error))
    for path in paths:
        if path not in plan.labels and not any(map(is_clutter, path.split("/")[1:])):
            plan.left_out.append(f"{printable(path)}: {_why_left_out(path, reading.files)}")
    return plan


def _why_left_out(path: str, files: Modality) -> str:
    if files.has_suffix(path):
        return "not in the part of its folder that is read"
    return f"not a {files.noun}" + ", so read only for labels" * path.lower().endswith(
        LIST_SUFFIXES
    )
