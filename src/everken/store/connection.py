"""A connection to SQLite that can be interrupted, keeps no lock once done, and explains itself."""

import os
import sqlite3
import time
import weakref
from pathlib import PurePath
from typing import Any
from urllib.parse import quote_from_bytes

from everken.errors import Damaged, StorageError, cause

OLDEST_SQLITE = (3, 24)
_PATIENCE_SECONDS = 600
# SQLite is deaf to Ctrl-C while it waits or works, so it must come back to Python this often.
_WAIT_SECONDS, _STEPS_BETWEEN_SIGNALS, _PAGES_BETWEEN_SIGNALS = 1, 20_000, 1024


class Connection(sqlite3.Connection):
    """A half-read cursor keeps its lock even after `close`, for as long as a traceback refers to
    it. So the connection knows its cursors, and closes them first."""

    def __init__(self, address: str) -> None:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise StorageError(
                "everken needs SQLite {}.{} or later, ".format(*OLDEST_SQLITE)
                + f"and this Python has {sqlite3.sqlite_version}"
            )
        super().__init__(
            address, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        self.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)
        self._cursors: weakref.WeakSet[sqlite3.Cursor] = weakref.WeakSet()

    def execute(self, statement: str, values: Any = (), /) -> sqlite3.Cursor:
        self._cursors.add(cursor := self.cursor())
        return cursor.execute(statement, values)

    def patiently(self, statement: str) -> sqlite3.Cursor:
        """Run a statement that needs a lock which another process may hold."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return self.execute(statement)
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise

    def pragmas(self, *names: str) -> list[int]:
        return [self.execute(f"PRAGMA {name}").fetchone()[0] for name in names]

    def copy_pages_to(self, other: sqlite3.Connection) -> None:
        """In one transaction of `other`, whose own content goes."""
        self.backup(other, pages=_PAGES_BETWEEN_SIGNALS, progress=lambda *_: None)

    def rollback(self) -> None:
        self._close_cursors()
        super().rollback()

    def close(self) -> None:
        self._close_cursors()
        super().close()

    def _close_cursors(self) -> None:
        while self._cursors:
            self._cursors.pop().close()


def uri_of(path: PurePath) -> str:
    """With an empty authority, since SQLite refuses the host that a Windows share would give."""
    text = path.as_posix()
    return "file://" + quote_from_bytes(os.fsencode(text if text[0] == "/" else f"/{text}"), "/:")


def explained(error: Exception, where: str) -> BaseException:
    reasons = {
        sqlite3.SQLITE_NOTADB: "not an everken model",
        sqlite3.SQLITE_FULL: "the disk is full",
        sqlite3.SQLITE_IOERR: "the disk refused a read or write; it may be full",
        sqlite3.SQLITE_READONLY: "the model or its folder is read-only",
        sqlite3.SQLITE_CANTOPEN: "cannot open it as a file; check its folder and permissions",
        sqlite3.SQLITE_BUSY: "another process has held it for ten minutes",
    }
    if _code(error) == sqlite3.SQLITE_INTERRUPT:
        return KeyboardInterrupt()
    # The statements are fixed, so one that fails for no outside reason has met a broken table.
    if _code(error) in (0, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CONSTRAINT):
        return Damaged(where, "a page is broken or missing")
    return StorageError(f"{where}: {reasons.get(_code(error), cause(error))}")


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
