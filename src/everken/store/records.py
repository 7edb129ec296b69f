"""Rows that are checked as they are read.

SQLite notices a broken page structure, but not a changed value or a missing row. So each row
ends in a checksum, and each table has a seal: the sum of its rows' checksums. A write only adds to
or subtracts from a seal, so it can never make earlier damage look sound.
"""

import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

from everken.errors import Damaged
from everken.store.connection import Connection
from everken.store.schema import column_names

CHUNK_ROWS = 4096
ROWS_AT_ONCE = 256
Record = tuple[Any, ...]
Columns = Sequence[Sequence[Any]]
# One statement for many rows is twice as quick as one for each.
_ROWS_PER_STATEMENT = 128
_VALUES_IN_A_BATCH = 2**22


def checksums(columns: Columns) -> list[int]:
    """For each row, the CRC-32 of its values with a unit separator between them."""
    formats, varying = [], []
    for column in columns:
        if (kinds := set(map(type, column))) == {NoneType}:
            formats.append(b"None")
            continue
        if kinds == {str}:
            column = list(map(str.encode, column))
        elif kinds not in ({int}, {bytes}):
            column = [value if type(value) is bytes else str(value).encode() for value in column]
        formats.append(b"%d" if kinds == {int} else b"%b")
        varying.append(column)
    rows = zip(*varying, strict=True) if varying else [()] * len(columns[0])
    return list(map(zlib.crc32, map(b"\x1f".join(formats).__mod__, rows)))


def rows_in_a_batch(dim: int) -> int:
    """Each batch of a lesson rewrites the moments of its classes, so few batches are best."""
    return min(4 * CHUNK_ROWS, max(CHUNK_ROWS, _VALUES_IN_A_BATCH // max(dim, 1)))


def in_chunks(values: Iterable[Any], size: int = CHUNK_ROWS) -> Iterator[list[Any]]:
    """By default, few enough at a time for one SQL statement."""
    values = list(values)
    return (values[first : first + size] for first in range(0, len(values), size))


def readable_rows(connection: Connection, ordered: str) -> Iterator[Record]:
    """Reading from both ends reaches the rows on either side of a broken page."""
    seen = set()
    for order in ("", "DESC"):
        with suppress(sqlite3.Error, UnicodeDecodeError):
            for row in connection.execute(f"{ordered} {order}"):
                if row[0] not in seen:
                    seen.add(row[0])
                    yield row
            return


def is_sound(row: Record) -> bool:
    return checksums([[value] for value in row[:-1]]) == [row[-1]]


class Records:
    """One transaction."""

    def __init__(self, connection: Connection, where: str) -> None:
        self.connection, self.where = connection, where
        self.seal_changes: Counter[str] = Counter()

    def require(self, sound: object, what: str) -> None:
        if not sound:
            raise Damaged(self.where, what)

    def all_verified(self, table: str, rows: list[Record]) -> list[Record]:
        """The rows without their checksums."""
        if not rows:
            return []
        *columns, stored = zip(*rows, strict=True)
        self.require(checksums(columns) == list(stored), f"a row of its {table} has changed")
        return list(zip(*columns, strict=True))

    def require_structure(self) -> None:
        (verdict,) = self.connection.execute("PRAGMA integrity_check(1)").fetchone()
        self.require(verdict == "ok", "its pages or indexes are broken")

    def seal(self, name: str) -> int:
        """As the transaction found it."""
        query = "SELECT total FROM seals WHERE name = ?"
        row = self.connection.execute(query, (name,)).fetchone()
        return row[0] if row else 0

    def require_seal(self, name: str, total: int) -> None:
        self.require(self.seal(name) == total - self.seal_changes[name], f"its {name} lost a row")

    def whole(self, table: str) -> Iterator[Record]:
        """Every row. The seal is checked after the last."""
        total, rows = 0, self.connection.execute(f"SELECT * FROM {table}")
        while some := rows.fetchmany(ROWS_AT_ONCE):
            yield from self.all_verified(table, some)
            total += sum(map(itemgetter(-1), some))
        self.require_seal(table, total)

    def require_all_rows(self, table: str) -> None:
        """That none is missing, without reading what they hold."""
        (total,) = self.connection.execute(f"SELECT sum(checksum) FROM {table}").fetchone()
        self.require_seal(table, total or 0)

    def select(self, table: str, clause: str, *values: Any) -> list[Record]:
        rows = self.connection.execute(f"SELECT * FROM {table} {clause}", values)
        return self.all_verified(table, rows.fetchall())

    def having(self, table: str, column: str, values: Iterable[Any]) -> Iterator[Record]:
        """The rows whose `column` has one of the `values`."""
        for some in in_chunks(values):
            yield from self.select(table, f"WHERE {column} IN ({_marks(some)})", *some)

    def next_id(self, table: str) -> int:
        return (self.connection.execute(f"SELECT max(id) FROM {table}").fetchone()[0] or 0) + 1

    def append(self, table: str, rows: Sequence[Record]) -> range:
        """Insert rows that lack their id, and return the ids given to them."""
        return self.append_columns(table, list(zip(*rows, strict=True)))

    def append_columns(self, table: str, columns: Columns) -> range:
        ids = range(first := self.next_id(table), first + len(columns[0] if columns else ()))
        self.insert_columns(table, [ids, *columns])
        return ids

    def insert(self, table: str, rows: Sequence[Record]) -> None:
        self.insert_columns(table, list(zip(*rows, strict=True)))

    def insert_columns(self, table: str, columns: Columns) -> None:
        if not (columns and columns[0]):
            return
        columns = [*columns, checksums(columns)]
        self.seal_changes[table] += sum(columns[-1])
        # Python is slow to bind None, so a column of nothing else is spelt out.
        null = [one[0] is None and one.count(None) == len(one) for one in columns]
        row = f"({','.join('NULL' if is_null else '?' for is_null in null)})"
        bound = [one for one, is_null in zip(columns, null, strict=True) if not is_null]
        values = list(chain.from_iterable(zip(*bound, strict=True)))
        for first in range(0, len(values), step := _ROWS_PER_STATEMENT * len(bound)):
            some = values[first : first + step]
            rows = ",".join([row] * (len(some) // len(bound)))
            # A failure ends the transaction anyway, and OR FAIL spares the statement a journal.
            self.connection.execute(f"INSERT OR FAIL INTO {table} VALUES {rows}", some)

    def delete(self, table: str, keys: Iterable[Any]) -> None:
        for some in in_chunks(keys):
            rows = f"FROM {table} WHERE {column_names(table)[0]} IN ({_marks(some)})"
            (total,) = self.connection.execute(f"SELECT sum(checksum) {rows}", some).fetchone()
            self.connection.execute(f"DELETE {rows}", some)
            self.seal_changes[table] -= total or 0

    def clear(self, table: str) -> None:
        keys = self.connection.execute(f"SELECT {column_names(table)[0]} FROM {table}")
        self.delete(table, [key for (key,) in keys])

    def replace(self, table: str, rows: Sequence[Record]) -> None:
        self.delete(table, [row[0] for row in rows])
        self.insert(table, rows)

    def write_seals(self) -> None:
        self.connection.executemany(
            """INSERT INTO seals VALUES (?, ?)
            ON CONFLICT (name) DO UPDATE SET total = total + excluded.total""",
            self.seal_changes.items(),
        )
        self.seal_changes.clear()


def _marks(values: Sequence[Any]) -> str:
    return ",".join("?" * len(values))
