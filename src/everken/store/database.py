"""Opening a model file, its format version, and transactions."""

import os
import sqlite3
import threading
import time
import uuid
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from urllib.parse import quote_from_bytes

from everken.errors import Damaged, StorageError, cause
from everken.files import drafting
from everken.store import schema, version1
from everken.store.records import Records
from everken.store.sweeping import MOST_PAGES, sweep
from everken.store.tables import KnownClasses, Tables

_PATIENCE_SECONDS = 600
# SQLite is deaf to Ctrl-C while it waits or works, so it must come back to Python this often.
_WAIT_SECONDS, _STEPS_BETWEEN_SIGNALS = 1, 20_000
_SWEPT_FROM_PAGES, _MOST_FREE = 2048, 0.25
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
    """

    def __init__(self, path: Path | None, name: str | None = None) -> None:
        self.path = path and path.absolute()
        self.name = name or ("the model" if path is None else str(path))
        self._memory = None if path else _connect(":memory:")
        self._lock = threading.RLock()
        self._known: KnownClasses | None = None
        if self._memory is not None:
            weakref.finalize(self, self._memory.close).atexit = False

    @contextmanager
    def reading(self) -> Iterator[Tables]:
        """One consistent view. A model not yet written reads as empty."""
        if self.path is None or self.path.exists():
            with self._connection("rw") as connection:
                connection.execute("BEGIN")
                if version := self._version(connection):
                    if version == 1:
                        version1.add_views(connection)
                    records = Records(connection, self.name, checked=version > 1)
                    yield (tables := Tables(records, self._known))
                    self._known = tables.known_classes() or self._known
                    return
        with closing(_connect(":memory:")) as blank:
            schema.create(blank)
            yield Tables(Records(blank, self.name))

    @contextmanager
    def writing(self) -> Iterator[Tables]:
        """All or nothing, in the newest format, and on disk when it ends. Writers take turns."""
        # SQLite makes waiting writers poll, so this process's own queue up here instead.
        with self._lock, self._connection("rwc") as connection:
            for pragma in _WRITING:
                _patiently(connection, f"PRAGMA {pragma}")
            _patiently(connection, "BEGIN EXCLUSIVE")
            version = self._version(connection)
            if version == 0:
                schema.create(connection)
            elif version == 1:
                version1.migrate(connection, self.name)
            tables = Tables(Records(connection, self.name), self._known)
            if version == 1:
                tables.set_setting("scrub", "due")  # to give back the old tables' space
            yield tables
            if not tables.abandoned:
                tables.set_setting("revision", uuid.uuid4().hex)
                tables.records.write_seals()
                connection.execute("COMMIT")
                self._known = tables.known_classes()

    @contextmanager
    def salvaging(self) -> Iterator[Records]:
        """Read a damaged file as far as SQLite can, and keep writers away meanwhile."""
        with self._lock, self._connection("rw") as connection:
            # This is also how SQLite is told to read a file that is shorter than its header says.
            connection.execute("PRAGMA writable_schema = ON")
            _patiently(connection, "BEGIN IMMEDIATE")
            checked = connection.execute("PRAGMA user_version").fetchone() != (1,)
            if not checked:
                version1.add_views(connection)
            yield Records(connection, self.name, checked)

    def erase_stale_copies(self) -> None:
        """Secure deletion alone misses copies left where rows once moved.

        A small file is rewritten, as is one with much space to give back. Any other is swept.
        """
        if self.path is None:
            return
        with self._lock, self._connection("rw") as connection:
            for pragma in _WRITING[:3]:
                _patiently(connection, f"PRAGMA {pragma}")
            _patiently(connection, "BEGIN EXCLUSIVE")
            pages, free, page_size = _pragmas(
                connection, "page_count", "freelist_count", "page_size"
            )
            if _SWEPT_FROM_PAGES <= pages <= MOST_PAGES and free < _MOST_FREE * pages:
                try:
                    sweep(self.path, pages, page_size, self.name)
                except OSError as error:
                    raise StorageError(f"{self.name}: {cause(error)}") from error
            else:
                connection.rollback()
                _patiently(connection, "VACUUM")

    def copy_to(self, target: Path) -> None:
        """A consistent, compact copy, which replaces `target` only once it is whole."""
        with drafting(target) as draft, self._connection("rw", str(target)) as connection:
            _patiently(connection, "VACUUM INTO ?", uri_of(draft))

    @contextmanager
    def _connection(self, mode: str, blame: str | None = None) -> Iterator[sqlite3.Connection]:
        try:
            if self.path is not None:
                with closing(_connect(f"{uri_of(self.path)}?mode={mode}")) as opened:
                    yield opened
            else:
                assert self._memory is not None
                with self._lock:
                    try:
                        yield self._memory
                    finally:
                        self._memory.rollback()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if _code(error) == sqlite3.SQLITE_INTERRUPT:
                raise KeyboardInterrupt from None
            raise _explained(error, blame or self.name) from error

    def _version(self, connection: sqlite3.Connection) -> int:
        """0 for a file with nothing in it yet."""
        (owner,) = _patiently(connection, "PRAGMA application_id").fetchone()
        size = None if self.path is None else self.path.stat().st_size
        # On a FAT drive macOS's SQLite writes an "S" into a new file, and takes it for empty.
        if owner == 0 and (not size or (size == 1 and self._first_byte() == b"S")):
            return 0
        if owner != schema.APPLICATION_ID:
            raise StorageError(f"{self.name}: not an everken model")
        version, pages, page_size = _pragmas(connection, "user_version", "page_count", "page_size")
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


def uri_of(path: PurePath) -> str:
    """With an empty authority, since SQLite refuses the host that a Windows share would give."""
    text = path.as_posix()
    return "file://" + quote_from_bytes(os.fsencode(text if text[0] == "/" else f"/{text}"), "/:")


def _connect(address: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        address, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    connection.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)
    return connection


def _pragmas(connection: sqlite3.Connection, *names: str) -> list[int]:
    return [connection.execute(f"PRAGMA {name}").fetchone()[0] for name in names]


def _patiently(connection: sqlite3.Connection, statement: str, *values: str) -> sqlite3.Cursor:
    """Run a statement that needs a lock which another process may hold."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return connection.execute(statement, values)
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _explained(error: Exception, where: str) -> StorageError:
    reasons = {
        sqlite3.SQLITE_NOTADB: "not an everken model",
        sqlite3.SQLITE_FULL: "the disk is full",
        sqlite3.SQLITE_IOERR: "the disk refused a read or write; it may be full",
        sqlite3.SQLITE_READONLY: "the model or its folder is read-only",
        sqlite3.SQLITE_CANTOPEN: "cannot open it as a file; check its folder and permissions",
        sqlite3.SQLITE_BUSY: "another process has held it for ten minutes",
    }
    # The statements are fixed, so one that fails for no outside reason has met a broken table.
    if _code(error) in (0, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CONSTRAINT):
        return Damaged(where, "a page is broken or missing")
    return StorageError(f"{where}: {reasons.get(_code(error), cause(error))}")
