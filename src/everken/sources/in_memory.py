"""A zip file or a list that is at hand only as bytes, such as an upload. No disk is touched."""

import io
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from everken.errors import BadExample, EverkenError, warn
from everken.sources.archives import ZIP_SUFFIXES, Archive
from everken.sources.folders import suffix_of
from everken.sources.items import Part
from everken.sources.layouts import REMEDIES, at_depth, tree_splits
from everken.sources.layouts.label_files import named_splits
from everken.sources.log import Log
from everken.sources.reading import Reading
from everken.sources.splits import read_chosen
from everken.sources.tables import LIST_SUFFIXES, open_table
from everken.sources.tables.table import Table
from everken.sources.trees import Listing


class _InMemory(Listing):
    def __init__(self, root: Path, names: Collection[str], read: Callable[[str], bytes]) -> None:
        super().__init__(root, names, read)
        self._absolute = os.path.join(os.sep, root)  # the working folder has no part in it


class _ZipInMemory(_InMemory):
    zipped = True

    def __init__(self, name: str, data: bytes, member_bytes: int) -> None:
        archive = Archive(io.BytesIO(data), name, member_bytes)
        super().__init__(Path(name), archive.members, lambda one: archive.read(one, self.path(one)))

    @property
    def title(self) -> str:
        return self.root.stem


def read_in_memory(name: str, data: bytes, reading: Reading, member_bytes: int) -> Iterator[Part]:
    """`read_layout` for the file called `name`. No file in a zip may unpack past `member_bytes`."""
    suffix, log = suffix_of(name), Log(warn)
    if suffix in ZIP_SUFFIXES:
        splits = tree_splits(_ZipInMemory(name, data, member_bytes), reading, log)
    elif suffix in LIST_SUFFIXES:
        folder, file = Path(name).parent, Path(name).name
        splits = named_splits(_InMemory(folder, [file], _only(file, data)), file, reading)
    else:
        remedies = (remedy for suffixes, remedy in REMEDIES.items() if suffix in suffixes)
        raise EverkenError(f"{name}: {next(remedies, 'not a zip file, or a list such as a CSV')}")
    return at_depth(read_chosen(name, splits, reading, log), reading)


def table_in_memory(name: str, data: bytes, reading: Reading) -> Table:
    folder, file = Path(name).parent, Path(name).name
    return open_table(_InMemory(folder, [file], _only(file, data)), file, reading)


def _only(name: str, data: bytes) -> Callable[[str], bytes]:
    def read(wanted: str) -> bytes:
        if wanted != name:
            raise BadExample(f"{wanted}: not sent with {name}; put the list and its files in a zip")
        return data

    return read
