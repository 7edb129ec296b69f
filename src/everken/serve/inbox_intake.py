"""Putting photos, texts and tables' rows into the inbox's folder, as far as there is room."""

from collections.abc import Iterable
from typing import NamedTuple

from everken.errors import BadExample, EverkenError, TooLarge, printable
from everken.serve.inbox_folder import InboxFolder, Item
from everken.serve.inbox_tables import TableRow, tables_of
from everken.serve.pictures import make_picture
from everken.sources.items import Item as Example
from everken.sources.items import Part, Vectors, digest_of
from everken.sources.modalities import modality_of


class Added(NamedTuple):
    """The ids of the new items, of those that were there already, and of the new tables."""

    items: list[str]
    known: list[str]
    tables: list[str]
    skipped: list[str]


class Intake:
    """One addition. Its examples are read first, so that a refusal adds none."""

    def __init__(self, examples: Iterable[Part], reads: str | None, room: float) -> None:
        self._examples, self._reads, self._room = list(map(_without_vectors, examples)), reads, room
        self._tables, self._rows = tables_of(self._examples)
        self._added = Added([], [], [], [])

    def put_into(self, folder: InboxFolder, unreadable: dict[str, str]) -> Added:
        """An `unreadable` item that comes again is taken off that list, to be tried anew."""
        before, full = folder.contents(), f"full, at {self._room / 1e6:,.0f} MB"
        items, left = dict(before.items), self._room - sum(i.size for i in before.items.values())
        if sum(row.size for row in self._rows if row) > left:
            raise TooLarge(f"the inbox would be {full}")
        new_rows: dict[str, list[TableRow]] = {}
        for example, row in zip(self._examples, self._rows, strict=True):
            try:
                item, copy = _item_of(example, self._reads)
                if not row and item.id not in items and item.size > left:
                    raise TooLarge(f"{item.source}: the inbox is {full}")
            except BadExample as error:
                self._skip(example, row, error)
                continue
            known = items.get(item.id)
            is_new = not known or item.id in unreadable or _has_moved(known, item)
            (self._added.items if is_new else self._added.known).append(item.id)
            if row and not (known and row in known.rows):
                items.setdefault(item.id, item)
                new_rows.setdefault(item.id, []).append(row)
            elif is_new:
                folder.put(item, copy)
                unreadable.pop(item.id, None)
                items[item.id], left = item, left - item.size
        for id_, rows in new_rows.items():  # a text that many rows repeat is written once
            folder.put(items[id_].with_rows(items[id_].rows + rows), None)
        for table in self._tables.values():
            folder.put_table(table)
        self._added.tables.extend(self._tables.keys() - before.tables)
        return self._added

    def _skip(self, example: Example, row: TableRow | None, error: BadExample) -> None:
        why = str((example.places and example.places[0].problem) or error)
        why = printable(why.removeprefix(f"{example.source}: "))
        self._added.skipped.append(f"{printable(example.source or 'input')}: {why}")
        if row:
            self._tables[row.table].unusable.append((row.number, row.cells, why))


def _has_moved(known: Item, new: Item) -> bool:
    return known.location not in (None, new.location) and new.location is not None


def _without_vectors(example: Part) -> Example:
    if isinstance(example, Vectors):
        raise EverkenError(f"{example.source}: the inbox takes photos and texts, not vectors")
    return example


def _item_of(example: Example, reads: str | None) -> tuple[Item, bytes | None]:
    """The item, and the photo to keep with it."""
    content, source = example.load(), printable(example.source or "input")
    if reads and modality_of(reads).item is not type(example):
        raise BadExample(f"{source}: the model reads {reads}")
    if isinstance(content, str):
        return Item(digest_of(content), source, len(content.encode()), text=content), None
    if example.location:
        return Item(digest_of(content), source, 0, location=example.location), None
    make_picture(reads, content, source)
    return Item(digest_of(content), source, len(content)), content
