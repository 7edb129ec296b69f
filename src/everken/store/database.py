"""Opening a model file, its format version, and transactions."""

import os
import shutil
import sqlite3
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from everken.errors import Damaged, StorageError
from everken.files import draft_name, replacing
from everken.forking import delaying_forks
from everken.store import schema, version1
from everken.store.connection import Connection, explained, uri_of
from everken.store.records import Records
from everken.store.tables import KnownClasses, Tables

_WRITING = (
    # EXTRA also syncs the journal's removal, without which a power cut undoes a commit.
    *("synchronous = EXTRA", "fullfsync = ON", "secure_delete = ON"),
    *("page_size = 8192", "cache_size = -65536"),
)


class Database:
    """A file, or memory when `path` is None. Any thread may use it.

    A file gets a connection per transaction, so nothing stays open and a file that is replaced
    is noticed. The rollback journal, unlike a write-ahead log, leaves the model one file that
    can be copied, read from a read-only disk, and cleared of what it forgot.

    A `scratch` database overflows from memory into a temporary file that has no name. `verify`
    finds damage before a copy is made, and in an old format that had no checksums.
    """

    def __init__(
        self,
        path: Path | None,
        name: str | None = None,
        scratch: bool = False,
        verify: Callable[[Tables], None] = lambda tables: None,
    ) -> None:
        self.path, self._verify = path and path.absolute(), verify
        self.name = name or ("the model" if path is None else str(path))
        self._memory = None if path else Connection("" if scratch else ":memory:")
        self._lock = threading.RLock()
        self._known: KnownClasses | None = None
        self._migrated: tuple[object, Database] | None = None
        if self._memory is not None:
            weakref.finalize(self, self._memory.close).atexit = False

    @contextmanager
    def reading(self) -> Iterator[Tables]:
        """One consistent view. A model not yet written reads as empty."""
        if self.path is None or self.path.exists():
            with self._connection("rw") as connection:
                connection.execute("BEGIN")
                if (version := self._version(connection)) == 1:
                    with self._verified_migration(connection).reading() as tables:
                        tables.format_version = 1
                        yield tables
                elif version:
                    schema.complete(connection, for_good=False)
                    tables = Tables(Records(connection, self.name), self._known)
                    tables.format_version = version
                    yield tables
                    self._known = tables.known_classes() or self._known
                if version:
                    return
        with closing(Connection(":memory:")) as blank:
            schema.create(blank)
            yield Tables(Records(blank, self.name))

    def _verified_migration(self, old: Connection) -> "Database":
        """An old file is read through a copy, so that opening it changes nothing."""
        status = self.path and self.path.stat()
        stamp = status and (status.st_ino, status.st_size, status.st_mtime_ns)
        if self._migrated is None or self._migrated[0] != stamp:
            Records(old, self.name).require_structure()
            with (copy := self._migration(old)).reading() as tables:
                self._verify(tables)
            self._migrated = stamp, copy
        return self._migrated[1]

    def _migration(self, old: Connection) -> "Database":
        with (copy := Database(None, self.name, scratch=True))._connection("rw") as new:
            new.execute("BEGIN")
            schema.create(new)
            version1.migrate(old, Records(new, self.name))
            new.execute("COMMIT")
        return copy

    @contextmanager
    def writing(self, revision: str | None = None) -> Iterator[Tables]:
        """All or nothing, in the newest format, and on disk when it ends. Writers take turns.

        The model then has this `revision`, or else a new one.
        """
        # SQLite makes waiting writers poll, so this process's own queue up here instead.
        with delaying_forks(), self._lock, self._connection("rwc") as connection:
            for pragma in _WRITING:
                connection.patiently(f"PRAGMA {pragma}")
            connection.patiently("BEGIN EXCLUSIVE")
            version = self._version(connection)
            if version == 0:
                schema.create(connection)
            elif version == 1:
                with self._verified_migration(connection).reading() as migrated:
                    version1.replace_with(connection, migrated.records.connection)
            else:
                schema.complete(connection, for_good=True)
            tables = Tables(Records(connection, self.name), self._known)
            if version == 1:
                tables.set_setting("scrub", "due")  # to give back the old tables' space
            yield tables
            if not tables.abandoned:
                tables.set_setting("revision", revision or uuid.uuid4().hex)
                tables.records.write_seals()
                connection.execute("COMMIT")
                self._known = tables.known_classes()

    @contextmanager
    def rebuilding(self) -> Iterator[tuple[Connection, Records, "Database"]]:
        """A damaged file, those of its rows that can be read, and a database to take its place.

        The file is rewritten where it is, in one transaction, and stays locked throughout.
        """
        with delaying_forks(), self._lock, self._connection("rw") as connection:
            # This is also how SQLite is told to read a file that is shorter than its header says.
            connection.execute("PRAGMA writable_schema = ON")
            connection.patiently("BEGIN EXCLUSIVE")
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.rollback()
            new = Database(None, self.name, scratch=True)
            if connection.pragmas("user_version") == [1]:
                with self._migration(connection).reading() as tables:
                    yield connection, tables.records, new
            else:
                schema.complete(connection, for_good=False)
                yield connection, Records(connection, self.name), new
            connection.rollback()
            with new._connection("rw") as rebuilt:
                rebuilt.copy_pages_to(connection)

    def erase_stale_copies(self) -> None:
        """Secure deletion alone misses copies left where rows once moved."""
        if self.path is not None:
            with delaying_forks(), self._lock, self._connection("rw") as connection:
                for pragma in _WRITING[:3]:
                    connection.patiently(f"PRAGMA {pragma}")
                connection.patiently("VACUUM")

    def copy_to(self, target: Path, like: Path | None = None) -> None:
        """Replace `target` with a copy once that is whole. It is as private as this file is."""
        with replacing(target, like or self.path) as file:
            self.write_copy(file, target)

    def write_copy(self, file: BinaryIO, beside: Path | None = None) -> None:
        """Write a consistent, compact copy. It needs as much room again `beside` that path."""
        with self.reading() as tables:  # or damage would spread to the backups
            self._verify(tables)
        with self._connection("rw", str(beside or self.name)) as connection:
            connection.execute("BEGIN")
            self._version(connection)
            write_pages(connection, file, beside, compact=True)

    def read_copy(self, copy: bytes) -> None:
        """Become what `write_copy` wrote."""
        with self._connection("rwc") as connection, _nameless_database(None) as (file, stored):
            file.write(copy)
            file.flush()
            stored.copy_pages_to(connection)
        self._migrated = None

    @contextmanager
    def _connection(self, mode: str, blame: str | None = None) -> Iterator[Connection]:
        try:
            if self.path is not None:
                address = f"{uri_of(self.path)}?mode={mode}"
                with delaying_forks(), closing(Connection(address)) as opened:
                    yield opened
            else:
                assert self._memory is not None
                with delaying_forks(), self._lock:
                    try:
                        yield self._memory
                    finally:
                        self._memory.rollback()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise explained(error, blame or self.name) from error

    def _version(self, connection: Connection) -> int:
        """0 for a file with nothing in it yet."""
        (owner,) = connection.patiently("PRAGMA application_id").fetchone()
        size = None if self.path is None else self.path.stat().st_size
        # On a FAT drive macOS's SQLite writes an "S" into a new file, and takes it for empty.
        if owner == 0 and (not size or (size == 1 and self._first_byte() == b"S")):
            return 0
        if owner != schema.APPLICATION_ID:
            raise StorageError(f"{self.name}: not an everken model")
        version, pages, page_size = connection.pragmas("user_version", "page_count", "page_size")
        if version > schema.FORMAT_VERSION:
            raise StorageError(
                f"{self.name}: written by a newer everken (format {version}; "
                f"this one reads up to {schema.FORMAT_VERSION}); upgrade to open it"
            )
        if version < 1 or (size is not None and size < pages * page_size):
            raise Damaged(self.name, "it is cut short")
        return version

    def _first_byte(self) -> bytes:
        assert self.path is not None
        return self.path.read_bytes()[:1]


def write_pages(source: Connection, file: BinaryIO, beside: Path | None, compact: bool) -> None:
    """Through SQLite, since on POSIX closing a file drops all of the process's locks on it."""
    with _nameless_database(beside) as (pages, copy):
        copy.execute("PRAGMA journal_mode = OFF")
        copy.execute("PRAGMA synchronous = OFF")
        source.copy_pages_to(copy)
        if compact:
            source.rollback()  # writers need wait no longer
            copy.execute("VACUUM")
        shutil.copyfileobj(pages, file)


@contextmanager
def _nameless_database(beside: Path | None) -> Iterator[tuple[BinaryIO, Connection]]:
    """An empty file, open both ways. Where the system allows, a kill leaves nothing of it."""
    with draft_name(beside or Path(tempfile.gettempdir(), "copy")) as draft:
        draft.touch(0o600)
        with draft.open("r+b") as file, closing(Connection(uri_of(draft))) as connection:
            if os.name == "posix":
                draft.unlink()
            yield file, connection
