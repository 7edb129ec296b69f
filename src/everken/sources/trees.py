"""The files below one folder: on disk, in a zip file, or known only by name.

A file's name is its path below the tree's root, with forward slashes.
"""

import io
import os
import posixpath
import re
import shutil
import sys
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

from everken.errors import EverkenError, cause
from everken.sources.archives import OpenOnlyToRead, archive_around, open_archive
from everken.sources.folders import is_clutter
from everken.sources.items import Media, open_file, read_file
from everken.sources.log import Log

_CLUTTER = "hidden or system file"
_ANY_DEPTH = 1000


class Tree(ABC):
    zipped = False

    def __init__(self, root: Path) -> None:
        self.root = root
        self._shown = "" if root == Path() else str(root)
        self._absolute = os.path.abspath(root)

    @property
    def title(self) -> str:
        """The folder's own name."""
        return os.path.basename(self._absolute)

    def path(self, name: str) -> str:
        """As the user would type it."""
        return os.path.join(self._shown, name.replace("/", os.sep))

    def location(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._absolute, name))

    def photo(self, name: str, label: str | None = None, guessed: bool = False) -> Media:
        load = partial(self.read, name)
        return Media(self.path(name), label, load, guessed, True, self.location(name))

    def open(self, name: str) -> BinaryIO:
        return io.BytesIO(self.read(name))

    @abstractmethod
    def walk(self, log: Log, depth: int = _ANY_DEPTH) -> list[str]:
        """Every file but the clutter, in name order."""

    @abstractmethod
    def holds(self, name: str) -> bool: ...

    @abstractmethod
    def read(self, name: str) -> bytes: ...


class Folder(Tree):
    def walk(self, log: Log, depth: int = _ANY_DEPTH) -> list[str]:
        return list(self._below("", frozenset(), log, depth))

    def _below(self, prefix: str, above: frozenset[str], log: Log, depth: int) -> Iterator[str]:
        folder = self.path(prefix.rstrip("/")).rstrip(os.sep) or str(self.root)
        if (real := os.path.realpath(folder)) in above:
            log.left_out[folder] = "link to a folder above it"
            return
        try:
            entries = sorted((entry.name, _is_folder(entry)) for entry in os.scandir(folder))
        except OSError as error:
            raise EverkenError(f"{folder}: {cause(error)}") from error
        for name, is_folder in entries:
            if is_clutter(name):
                log.left_out[self.path(prefix + name)] = _CLUTTER
            elif not is_folder:
                yield prefix + name
            elif depth:
                yield from self._below(f"{prefix}{name}/", above | {real}, log, depth - 1)

    def holds(self, name: str) -> bool:
        return os.path.isfile(self.path(name))

    def read(self, name: str) -> bytes:
        return read_file(self.path(name))

    def open(self, name: str) -> BinaryIO:
        return open_file(self.path(name))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself, which is one bad file and no reason to stop
        return False


class Piped(Folder):
    """The working folder, and in it standard input as a list whose first bytes give its suffix."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(Path())
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (a table is read more than once)
        weakref.finalize(self, self._file.close)
        shutil.copyfileobj(stream, self._file)
        self._size, self.name = self._file.tell(), "-"
        starts = {
            rb"PAR1": ".parquet",
            rb"PK\x03\x04": ".xlsx",
            rb"(\xef\xbb\xbf)?[\s\[]*\{": ".json",
        }
        head = self.open(self.name).read(1024)
        self.name += next((starts[start] for start in starts if re.match(start, head)), ".txt")

    def path(self, name: str) -> str:
        return "standard input" if name == self.name else super().path(name)

    def open(self, name: str) -> BinaryIO:
        return io.BufferedReader(OpenOnlyToRead(lambda: nullcontext(self._file), self._size))


_piped = lru_cache(maxsize=1)(Piped)


class Listing(Tree):
    """Files known by name. No name leads out of them."""

    def __init__(self, root: Path, names: Collection[str], read: Callable[[str], bytes]) -> None:
        super().__init__(root)
        self._names, self._read = names, read

    def walk(self, log: Log, depth: int = _ANY_DEPTH) -> list[str]:
        kept = []
        for name in sorted(self._names, key=lambda name: name.replace("/", "\0")):
            if any(map(is_clutter, name.split("/"))):
                log.left_out[self.path(name)] = _CLUTTER
            else:
                kept.append(name)
        return kept

    def holds(self, name: str) -> bool:
        return posixpath.normpath(name) in self._names

    def read(self, name: str) -> bytes:
        return self._read(posixpath.normpath(name))


class Zip(Listing):
    zipped = True

    def __init__(self, file: Path, folder: str = "") -> None:
        archive, prefix = open_archive(file), f"{folder}/" if folder else ""
        names: Collection[str] = archive.members
        if folder:
            names = {name.removeprefix(prefix) for name in names if name.startswith(prefix)}
        super().__init__(
            file / folder, names, lambda name: archive.read(prefix + name, self.path(name))
        )
        self._title = posixpath.basename(folder) or file.stem

    @property
    def title(self) -> str:
        return self._title


def shared_levels(paths: Sequence[Sequence[str]]) -> int:
    """How many folders all these paths start with."""
    levels = list(zip(*paths, strict=False))
    return next((n for n, names in enumerate(levels) if len(set(names)) > 1), len(levels))


def tree_of(path: Path) -> tuple[Tree, str | None]:
    """The tree that `path` is, with None; or the tree that it is a file of, with its name."""
    if str(path) == "-":
        return (piped := _piped(sys.stdin.buffer)), piped.name
    if os.path.isdir(path):
        return Folder(path), None
    if file := archive_around(path):
        whole, name = Zip(file), "/".join(path.relative_to(file).parts)
        if whole.holds(name):
            return whole, name
        return Zip(file, name) if name else whole, None
    return Folder(path.parent), path.name
