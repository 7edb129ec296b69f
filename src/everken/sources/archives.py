"""Zip files, read in place."""

import io
import os
import posixpath
import re
import struct
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

from everken.errors import BadExample, EverkenError, TooLarge, cause, warn
from everken.sources.items import MAX_FILE_BYTES, open_file

ZIP_SUFFIXES = (".zip", ".tm")
MAX_ENTRIES = 500_000
MAX_UNPACKED_BYTES = 64 * 2**30
MAX_EXPANSION = 100
"""How many times its own size a zip file may unpack to, once that is past 1 GiB."""
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, NotImplementedError)


class Archive:
    """Threads may share one."""

    def __init__(self, file: IO[bytes], path: str, member_bytes: int = MAX_FILE_BYTES) -> None:
        """`path` is what errors call it."""
        self._member_bytes = member_bytes
        try:
            size = file.seek(0, os.SEEK_END)
            _check_entries(_declared_entries(file, size), path)
            self._file = zipfile.ZipFile(file)
        except _ZIP_ERRORS as error:
            raise _unreadable(path, error) from error
        entries = self._file.infolist()
        _check_entries(len(entries), path)
        _check_size(sum(entry.file_size for entry in entries), size, path)
        if any(entry.flag_bits & _ENCRYPTED for entry in entries):
            raise EverkenError(f"{path}: the zip file has a password; unpack it first")
        files = [entry for entry in entries if not entry.filename.endswith(("/", "\\"))]
        self.members = {_name_of(entry): entry for entry in files}
        _check_folders([n for n, e in self.members.items() if not _utf8_name(e)], path)

    def read(self, member: str, name: str) -> bytes:
        """`name` is what errors call it."""
        if (entry := self.members.get(member)) is None:
            raise BadExample(f"{name}: no such file in the zip file")
        if entry.file_size > self._member_bytes:
            limit = f"{self._member_bytes // 2**20:,} MiB"
            raise TooLarge(f"{name}: larger than the limit of {limit} for a file")
        # Only these two stop unpacking at the declared size.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise EverkenError(
                f"{name}: compressed by another method than Deflate; unpack it first"
            )
        try:
            with self._file.open(entry) as file:
                return file.read(entry.file_size)
        except _ZIP_ERRORS as error:
            raise BadExample(f"{name}: the zip file is damaged here ({cause(error)})") from error


class OpenOnlyToRead(io.RawIOBase):
    """A file that is closed between reads, since Windows cannot replace or delete an open one."""

    def __init__(self, opened: Callable[[], Any], size: int) -> None:
        self._opened, self._size, self._position = opened, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError("a position before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        with self._opened() as file:
            file.seek(self._position)
            count = file.readinto(buffer)
        self._position += count
        return count


def open_archive(path: Path) -> Archive:
    """The last few are remembered, since listing a large one takes seconds."""
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        raise _unreadable(str(path), error) from error
    return _listed(os.path.abspath(path), status.st_size, status.st_ino, status.st_mtime_ns)


@lru_cache(maxsize=2)
def _listed(path: str, size: int, *version: int) -> Archive:
    return Archive(io.BufferedReader(OpenOnlyToRead(partial(open_file, path), size)), path)


def _unreadable(path: str, error: Exception) -> EverkenError:
    return EverkenError(f"{path}: not a readable zip file ({cause(error)})")


def archive_around(path: Path) -> Path | None:
    """The zip file that `path` is, or that it runs through."""
    archives = (above for above in (path, *path.parents) if above.suffix.lower() in ZIP_SUFFIXES)
    return next(filter(os.path.isfile, archives), None)


def _declared_entries(file: IO[bytes], size: int) -> int:
    """From the end record that a zip file of more than 65,535 entries has. Otherwise 0."""
    file.seek(max(0, size - 2**17))
    tail = file.read()
    end = tail.rfind(b"PK\5\6")
    record = tail[max(0, end - 76) : end - 20] if end >= 76 else b""
    return struct.unpack_from("<Q", record, 32)[0] if record.startswith(b"PK\6\6") else 0


def _check_entries(entries: int, path: str) -> None:
    if entries > MAX_ENTRIES:
        raise TooLarge(f"{path}: {entries:,} entries are past the limit of {MAX_ENTRIES:,}")


def _check_size(unpacked: int, packed: int, path: str) -> None:
    size = f"{path}: unpacks to {unpacked / 2**30:,.1f} GiB, past the limit of"
    if unpacked > MAX_UNPACKED_BYTES:
        raise TooLarge(f"{size} {MAX_UNPACKED_BYTES // 2**30} GiB")
    if unpacked > max(2**30, MAX_EXPANSION * packed):
        raise TooLarge(f"{size} {MAX_EXPANSION} times its own size")


def _utf8_name(entry: zipfile.ZipInfo) -> str | None:
    with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
        is_marked = entry.flag_bits & _UTF8_NAME
        return entry.filename if is_marked else entry.filename.encode("cp437").decode()
    return None


def _name_of(entry: zipfile.ZipInfo) -> str:
    return posixpath.normpath((_utf8_name(entry) or entry.filename).replace("\\", "/")).lstrip("/")


def _check_folders(names: list[str], path: str) -> None:
    """Windows writes names in a code page that it does not state. They are read as Western ones."""
    if folders := sorted({f for name in names if not (f := posixpath.dirname(name)).isascii()}):
        problem = f"{path}: its folders' names are not in UTF-8"
        if re.search(r"[^\0-\x7fÀ-ÿ]|[À-ÿ]{3}", "/".join(folders)):
            raise EverkenError(f"{problem}; unpack it on the system that made it")
        warn(f"{problem}, and are read as {folders[0]!r}; if that is wrong, unpack it first")
