"""`MODEL.inbox/`, where unlabelled items wait.

An item's files are named by its example id, so that `forget` can erase them without the server:
`ID.json` describes the item, `ID.photo` is an uploaded photo, and the others are empty markers.
"""

import json
import math
import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from everken.errors import BadExample, StorageError, cause
from everken.results import example_id
from everken.serve.inbox_tables import KeptTable, TableRow
from everken.serve.side_folders import SideFolder
from everken.sources.items import Media, Text, digest_of
from everken.sources.locations import read_location
from everken.store.ids import ID_DIGITS, is_id

VERSION = 2
_DECLINED = "declined-"
# A folder's time moves in ticks, of up to two seconds, so a recent one may hide another process's
# change. Until it is this old, a listing serves only for a moment.
_SETTLED_SECONDS, _MOMENT_SECONDS = 3, 0.5


@dataclass(frozen=True)
class Item:
    """A text, a photo that stays at `location`, or with neither an uploaded photo."""

    digest: bytes
    source: str
    size: int
    """How much of the inbox's room it takes."""
    text: str | None = None
    location: str | None = None
    rows: list[TableRow] = field(default_factory=list)

    @property
    def id(self) -> str:
        return example_id(self.digest)

    def with_rows(self, rows: list[TableRow]) -> "Item":
        growth = sum(row.size for row in rows) - sum(row.size for row in self.rows)
        return replace(self, rows=rows, size=self.size + growth)


class Contents(NamedTuple):
    items: dict[str, Item]
    skipped: set[str]
    declined: list[tuple[str, str]]
    """Items, each with the mark of a lesson that it was kept out of."""
    tables: list[str]


class InboxFolder(SideFolder):
    """The folder is the only record. A command or another server may change it at any time."""

    def __init__(self, model: Path) -> None:
        super().__init__(model, "inbox")
        self._contents, self._stamp, self._good_until = Contents({}, set(), [], []), 0, 0.0
        self._rewritten: dict[str, Item] = {}
        self._listing = threading.Lock()

    def contents(self) -> Contents:
        """The same object, for as long as nothing changes."""
        with self._listing, self._reporting():
            stamp = self.path.stat().st_mtime_ns if self.path.exists() else 0
            before = self._contents
            if stamp == self._stamp and time.monotonic() < self._good_until:
                return before
            is_settled = time.time() - stamp / 1e9 > _SETTLED_SECONDS
            names = [name.partition(".") for name in sorted(os.listdir(self.path) if stamp else [])]
            ids, skipped, tables = (
                [id_ for id_, _, ending in names if ending == wanted]
                for wanted in ("json", "skipped", "table")
            )
            # A table that comes or goes changes the rows of the items that it shares with others.
            known = (before.items if tables == before.tables else {}) | self._rewritten
            items = {id_: item for id_ in ids if (item := known.get(id_) or self._read(id_))}
            marks = [(i, e.removeprefix(_DECLINED)) for i, _, e in names if e.startswith(_DECLINED)]
            contents = Contents(items, set(skipped), marks, tables)
            self._contents = before if contents == before else contents
            lasts = math.inf if is_settled and len(items) == len(ids) else _MOMENT_SECONDS
            self._stamp, self._good_until, self._rewritten = stamp, time.monotonic() + lasts, {}
            return self._contents

    def put(self, item: Item, photo: bytes | None) -> None:
        record = {"version": VERSION, **vars(item), "digest": item.digest.hex()}
        with self._changing():
            if photo is not None:
                self.write(f"{item.id}.photo", photo)
            self.write(f"{item.id}.json", json.dumps(record).encode())
            self._rewritten[item.id] = item

    def put_table(self, table: KeptTable) -> None:
        record = {"version": VERSION, **vars(table)}
        with self._changing():
            self.write(f"{table.id}.table", json.dumps(record).encode())

    def table(self, id_: str) -> KeptTable | None:
        if id_ in self.contents().tables:
            with self._reporting(), suppress(FileNotFoundError, ValueError, KeyError, TypeError):
                record = json.loads(self._file(id_, "table").read_bytes())
                return KeptTable(**record) if record.pop("version") <= VERSION else None
        return None

    def mark_skipped(self, id_: str, skipped: bool) -> None:
        with self._changing():
            if skipped:
                self.write(f"{id_}.skipped", b"")
            else:
                self._file(id_, "skipped").unlink(missing_ok=True)

    def mark_declined(self, id_: str, lesson: str) -> None:
        with self._changing():
            self.write(f"{id_}.{_DECLINED}{lesson}", b"")

    def remove(self, ids: Collection[str]) -> None:
        """Items and tables."""
        with self._changing():
            for file in self.path.glob("*"):
                if file.name.partition(".")[0] in ids:
                    file.unlink(missing_ok=True)

    def empty(self) -> None:
        self.remove({id_ for file in self.path.glob("*") if is_id(id_ := file.name[:ID_DIGITS])})

    def example(self, item: Item) -> Media | Text:
        if item.text is not None:
            return Text(item.text, source=item.source)
        location = item.location or str(self._file(item.id, "photo"))

        def load() -> bytes:
            with suppress(BadExample):
                if digest_of(data := read_location(location)) == item.digest:
                    return data
            raise BadExample(f"{item.source}: has been moved or changed since it was added")

        return Media(item.source, None, load, location=location)

    def _read(self, id_: str) -> Item | None:
        """None for a record that is being written, or whose writer was killed."""
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            record = json.loads(self._file(id_, "json").read_bytes())
            if record.pop("version") <= VERSION:
                rows = [TableRow(*row) for row in record.get("rows", ())]
                item = Item(**record | {"digest": bytes.fromhex(record["digest"]), "rows": rows})
                return item if item.id == id_ else None
        return None

    def _file(self, id_: str, ending: str) -> Path:
        return self.path / f"{id_}.{ending}"

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._listing, self._reporting():
            self._good_until = 0.0
            yield

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"{self.path.name}: {cause(error)}") from error
