"""A table's rows as examples."""

import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from everken.errors import BadExample, EverkenError, option
from everken.sources.items import Media, Part, Text, Vectors, with_labels
from everken.sources.labels import a_few, is_missing, label_text, normalised
from everken.sources.locations import npz_row, photo_at, shows_text, text_at
from everken.sources.log import Log
from everken.sources.pixels import photo_in_memory
from everken.sources.reading import Reading
from everken.sources.splits import WHOLE, Splits, split_named
from everken.sources.tables import headings as known
from everken.sources.tables import label_studio
from everken.sources.tables.cells import label_of, odd_labels
from everken.sources.tables.columns import Doubt, Labels, content_column, label_columns, no_labels
from everken.sources.tables.finder import Finder
from everken.sources.tables.table import Row, Table
from everken.sources.vectors import read_npz

_UNASSIGNED = "unassigned"


class Examples:
    def __init__(self, table: Table, finder: Finder, reading: Reading) -> None:
        self.table, self._finder, self._reading = table, finder, reading
        if not table.headings:
            raise EverkenError(f"{table.name}: lists no examples")
        # The sheets that `suggest` and `sort` write say exactly where each row came from.
        self._heading = {str(heading).lower(): heading for heading in table.headings}
        self._is_sheet = {"source", "location"} <= set(self._heading) and table.is_list
        self.content = content_column(table, reading)
        self._embeddings: Callable[[str], Vectors] = cache(lambda path: read_npz(Path(path)))
        if not self.content.is_text and self.content.column not in table.photo_columns:
            column = self.content.column
            cells = (row.get(column) for _, row in islice(table.rows([column]), 1000))
            finder.settle(filter(None, map(_written_path, cells)))

    @property
    def labels(self) -> Labels:
        if not self._reading.wants_labels:
            return Labels()
        return label_columns(self.table, self.content, self._reading)

    def unlabelled(self) -> Iterator[Part]:
        """Every row's example, for a look at what the table is about."""
        column = self.content.column
        rows = self.table.rows([column])
        return (self._example(row, number) for number, row in rows if row.get(column) != "")

    def splits(self, from_folders: bool = False) -> Splits:
        """With `from_folders`, a list that has no labels takes them from its photos' folders."""
        read = partial(self._parts, from_folders or self._reading.label_depth is not None)
        for column in known.matching(self.table.headings, known.SPLITS):
            if column == self._reading.label_column:
                continue
            values = {str(row.get(column) or "").strip() for _, row in self.table.rows([column])}
            names = {value: split_named(value) if value else _UNASSIGNED for value in values}
            if None not in names.values() and len(set(names.values())) > 1:
                return {
                    str(split): partial(read, (column, {v for v in names if names[v] == split}))
                    for split in names.values()
                }
        return {WHOLE: partial(read, None)}

    def _parts(
        self, from_folders: bool, only: tuple[str, set[str]] | None, log: Log
    ) -> Iterator[Part]:
        table, reading = self.table, self._reading
        labels = self._announced_labels(from_folders, log)
        log.found(self._layout(labels))
        wanted = [self.content.column, *labels.columns, *(only[:1] if only else ())]
        if labels.columns == ("answer",):
            wanted += {"label", "top", "probability"} & set(table.headings)
        counts: Counter[str] = Counter()
        rows = blanks = 0
        for number, row in table.rows(list(dict.fromkeys(wanted))):
            if only and str(row.get(only[0]) or "").strip() not in only[1]:
                continue
            rows, where = rows + 1, table.where(number)
            label = label_of(row, labels, table, where)
            if from_folders and not labels.columns and not self.content.is_text:
                label = posixpath.dirname(_written_path(row.get(self.content.column))) or None
            if label is None and reading.needs_labels and table.is_list:
                blanks += 1
                log.left_out[where] = "blank label"
                continue
            if label is not None:
                counts[normalised(label)] += 1
            yield with_labels(self._example(row, number), [label])
        self._account(
            rows, blanks, counts, "answer" if "answer" in labels.columns else "label", log
        )

    def _announced_labels(self, from_folders: bool, log: Log) -> Labels:
        """A verb that can do without labels goes on without them."""
        reading = self._reading
        try:
            labels = self.labels
            is_asked = reading.needs_labels or reading.purpose == "inspect"
            if is_asked and not labels.columns and not from_folders:
                raise no_labels(self.table)
        except Doubt as doubt:
            if reading.needs_labels:
                raise
            log.say(str(doubt))
            return Labels()
        if labels.guessed:
            log.say(
                f"{self.table.name}: taking labels from {a_few(labels.columns)}; "
                f"choose another column with {option('label_column')}"
            )
        return labels

    def _account(self, rows: int, blanks: int, counts: Counter[str], column: str, log: Log) -> None:
        name = self.table.name
        if not rows and self.table.is_list:
            raise EverkenError(f"{name}: lists no {'texts' if self.content.is_text else 'photos'}")
        if blanks == rows > 0:
            raise EverkenError(f"{name}: has no label in any row; fill in its {column} column")
        if blanks:
            log.say(f"{name}: skipped {blanks:,} of {rows:,} rows, whose {column} is blank")
        if self.table.is_list and self._reading.purpose:
            for note in odd_labels(counts):
                log.say(f"{name}: {note}")

    def _layout(self, labels: Labels) -> str:
        if set(self.table.headings) >= label_studio.MARKS:
            return label_studio.LAYOUT
        one_hot = " with a column for each class" if len(labels.columns) > 1 else ""
        return self.table.layout + one_hot

    def _example(self, row: Row, number: int) -> Part:
        where, cell = self.table.where(number), row.get(self.content.column)
        location = row.get(self._heading["location"]) if self._is_sheet else None
        if self._is_sheet and (found := self._located(str(location or ""), row)):
            return found
        if self.content.is_text:
            return Text(_text(cell, where), source=where)
        data = cell.get("bytes") if isinstance(cell, dict) else cell
        if isinstance(data, bytes) and data:
            return Media(where, None, lambda: data, location=self._row_location(number))
        if written := _written_path(cell):
            if vectors := self._npz_row(written, where):
                return vectors
            photo = self._finder.photo(written, where)
            return replace(photo, source=where, is_file=False) if isinstance(cell, dict) else photo
        if self.table.is_list:
            raise EverkenError(f"{where}: the path is empty")
        return photo_in_memory(cell, where) or Media(where, None, partial(_no_image, where))

    def _row_location(self, number: int) -> str | None:
        is_first = [self.content.column] == self.table.photo_columns[:1]
        row = str(number) if is_first else f"{number},{self.content.column}"
        return self.table.location and f"{self.table.location}[{row}]"

    def _located(self, location: str, row: Row) -> Part | None:
        source = str(row.get(self._heading["source"]) or location)
        if (text := text_at(location)) is not None:
            cell = _text(row.get(self._heading.get("text", "")), source)
            edited = "text" in self._heading and not shows_text(cell, text)
            return Text(cell if edited else text, source=source)
        if not (os.path.isabs(location) and self._finder.reaches_out):
            return None
        photo = photo_at(location)
        return replace(photo, source=source) if photo else self._npz_row(location, source)

    def _npz_row(self, written: str, where: str) -> Vectors | None:
        if not (self._finder.reaches_out and (row := npz_row(written))):
            return None
        places = (os.path.join(os.path.dirname(self.table.name), row[0]), row[0])
        if (path := next(filter(os.path.isfile, places), None)) is None:
            return None
        vectors = self._embeddings(path)
        if row[1] >= len(vectors.values):
            raise EverkenError(f"{where}: {path} has no row {row[1]}")
        return vectors.pick([row[1]])


def _written_path(cell: Any) -> str:
    cell = cell.get("path") if isinstance(cell, dict) else cell
    if isinstance(cell, str | os.PathLike):
        return str(cell).strip()
    return label_text(cell) or "" if isinstance(cell, int | float) else ""


def _text(cell: Any, where: str) -> str:
    if isinstance(cell, list | dict):
        raise EverkenError(f"{where}: expected one text, not a {type(cell).__name__}")
    return "" if is_missing(cell) else label_text(cell, where) or ""


def _no_image(where: str) -> bytes:
    raise BadExample(f"{where}: the row holds no image")
