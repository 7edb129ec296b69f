"""`MODEL.inbox/`, where unlabelled items wait.

Every file is named by its item's example id, so that `forget` can erase it without the server:
`ID.json` describes the item, `ID.photo` is an uploaded photo, and `ID.skipped` is an empty marker.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from everken.errors import BadExample, StorageError, cause
from everken.results import example_id
from everken.serve.side_folders import SideFolder
from everken.sources.items import Media, Text, digest_of
from everken.sources.locations import read_location

VERSION = 1
_ENDINGS = ("json", "photo", "skipped")


@dataclass(frozen=True)
class Item:
    """A text, a photo that stays at `location`, or with neither an uploaded photo."""

    digest: bytes
    source: str
    size: int
    """How much of the inbox's room it takes."""
    text: str | None = None
    location: str | None = None

    @property
    def id(self) -> str:
        return example_id(self.digest)


class Contents(NamedTuple):
    items: dict[str, Item]
    skipped: set[str]


class InboxFolder(SideFolder):
    """The folder is the only record. A command or another server may change it at any time."""

    def __init__(self, model: Path) -> None:
        super().__init__(model, "inbox")
        self._known: dict[str, Item] = {}

    def contents(self) -> Contents:
        with self._reporting():
            files = os.listdir(self.path) if self.path.exists() else []
            names = [name.partition(".") for name in files]
            ids = sorted(id_ for id_, _, ending in names if ending == "json")
            items = (self._known.get(id_) or self._read(id_) for id_ in ids)
            self._known = known = {id_: item for id_, item in zip(ids, items, strict=True) if item}
        return Contents(known, {id_ for id_, _, ending in names if ending == "skipped"})

    def get(self, id_: str) -> Item | None:
        item = self._known.get(id_)
        return item if item and self._file(id_, "json").exists() else self.contents().items.get(id_)

    def put(self, item: Item, photo: bytes | None) -> None:
        record = {"version": VERSION, **vars(item), "digest": item.digest.hex()}
        with self._reporting():
            if photo is not None:
                self.write(f"{item.id}.photo", photo)
            self.write(f"{item.id}.json", json.dumps(record).encode())
        if item.id in self._known:
            self._known[item.id] = item

    def mark_skipped(self, id_: str, skipped: bool) -> None:
        with self._reporting():
            if skipped:
                self.write(f"{id_}.skipped", b"")
            else:
                self._file(id_, "skipped").unlink(missing_ok=True)

    def empty(self) -> None:
        with self._reporting():
            for ending in _ENDINGS:
                for file in self.path.glob(f"*.{ending}"):
                    file.unlink(missing_ok=True)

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
                item = Item(**record | {"digest": bytes.fromhex(record["digest"])})
                return item if item.id == id_ else None
        return None

    def _file(self, id_: str, ending: str) -> Path:
        return self.path / f"{id_}.{ending}"

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"{self.path.name}: {cause(error)}") from error
