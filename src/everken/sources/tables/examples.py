"""A table's rows as examples."""

import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from everken.errors import BadExample, EverkenError
from everken.sources.items import Media, Part, Place, Text, Vectors, with_labels
from everken.sources.labels import a_few, label_text, normalised
from everken.sources.locations import npz_row, photo_at, shows_text, text_at
from everken.sources.log import Log
from everken.sources.pixels import photo_in_memory
from everken.sources.reading import Reading
from everken.sources.splits import WHOLE, Splits, split_named
from everken.sources.tables import headings as known
from everken.sources.tables.cells import label_of, odd_labels, unguarded
from everken.sources.tables.columns import Doubt, Labels, content_columns, label_columns, no_labels
from everken.sources.tables.finder import Finder
from everken.sources.tables.table import Row, Table, Unusable
from everken.sources.vectors import as_matrix, is_vector, read_npz

_VECTORS_AT_ONCE = 1024
_Labelled = tuple[int, Row, str | None]
_VERDICTS = ("answer", "top", "probability", "guess", "labelled_by")
_UNASSIGNED = "unassigned"


class Examples:
    def __init__(self, table: Table, finder: Finder, reading: Reading) -> None:
        self.table, self._finder, self._reading = table, finder, reading
        if not table.headings:
            raise EverkenError(f"{table.name}: lists no examples")
        # The sheets that `suggest` and `sort` write say exactly where each row came from.
        self._heading = {str(heading).lower(): heading for heading in table.headings}
        self._is_sheet = {"source", "location"} <= set(self._heading) and table.is_list
        self.content = content_columns(table, reading, self._are_files)
        self._column = self.content.columns[0]
        self._embeddings: Callable[[str], Vectors] = cache(lambda path: read_npz(Path(path)))
        if self.content.kind == "path" and self._column not in table.photo_columns:
            finder.settle(self._first_paths(self._column))

    def _first_paths(self, column: str) -> list[str]:
        rows = self.table.head([column], 1000)
        return [path for row in rows if (path := _written_path(row.get(column)))]

    def _are_files(self, column: str) -> bool:
        self._finder.settle(paths := self._first_paths(column))
        with suppress(EverkenError):
            return any(self._finder.existing(path, "") for path in paths)
        return True  # one fits two files, as reading it will say

    @property
    def labels(self) -> Labels:
        if not self._reading.wants_labels:
            return Labels()
        return label_columns(self.table, self.content, self._reading)

    def unlabelled(self) -> Iterator[Part]:
        """Every row's example, for a look at what the table is about."""
        rows = self.table.rows([self._column]) if self.content.kind == "path" else ()
        return (self._example(row, n) for n, row in rows if _written_path(row.get(self._column)))

    def splits(self, from_folders: bool = False) -> Splits:
        """With `from_folders`, a list that has no labels takes them from its photos' folders."""
        read = partial(self._parts, from_folders or self._reading.label_depth is not None)
        for column in known.matching(self.table.headings, known.SPLITS):
            takes_all = self._reading.purpose == "predict" and self._reading.split in (None, "all")
            if takes_all or column == self._reading.label_column:
                continue
            rows = (row for _, row in self.table.rows([column]) if not isinstance(row, Unusable))
            values = {str(row.get(column) or "").strip() for row in rows}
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
        rows = self._labelled(from_folders, only, log)
        if self.content.kind != "vector":
            yield from (self._item(*one) for one in rows)
        while block := list(islice(rows, _VECTORS_AT_ONCE)):
            yield self._vectors(block)

    def _labelled(
        self, from_folders: bool, only: tuple[str, set[str]] | None, log: Log
    ) -> Iterator[_Labelled]:
        table, reading = self.table, self._reading
        labels = self._found_labels(from_folders, log)
        log.found(table.layout + " with a column for each class" * (len(labels.columns) > 1))
        self._announce(labels, log)
        verdicts = {"answer", *(p + c for p in table.answers for c in _VERDICTS)} & {
            *table.headings
        }
        wanted = [*self.content.columns, *labels.columns, *(only[:1] if only else ()), *verdicts]
        counts: Counter[str] = Counter()
        rows = blanks = 0
        for number, row in table.rows(list(dict.fromkeys(wanted))):
            if isinstance(row, Unusable):
                if row.is_fault and not reading.every_row:
                    raise EverkenError(f"{table.where(number)}: {row.problem}")
                if not (reading.every_row and (row or row.is_fault)):
                    continue
            elif table.answers and table.titles:
                row = unguarded(row, table)
            if only and str(row.get(only[0]) or "").strip() not in only[1]:
                continue
            rows, where = rows + 1, table.where(number)
            label = label_of(row, labels, table, where) if labels.columns else None
            if from_folders and not labels.columns and self.content.kind == "path":
                label = posixpath.dirname(_written_path(row.get(self._column))) or None
            if label is None and reading.needs_labels and (table.is_list or verdicts):
                blanks += 1
                log.left_out[where] = "blank label"
                continue
            if label is not None and reading.wants_labels:
                counts[normalised(label)] += 1
            yield number, row, label
        self._account(rows, blanks, counts, log)

    def _found_labels(self, from_folders: bool, log: Log) -> Labels:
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
        return labels

    def _announce(self, labels: Labels, log: Log) -> None:
        """Say which columns are taken, and leave them for the model to remember."""
        taken = {self.content.kind: list(self.content.columns), "label": list(labels.columns)}
        taken = {kind: columns for kind, columns in taken.items() if columns}
        is_plain = set(map(known.plain, self.table.headings)) <= {*taken, "id", "label"}
        if self.table.layout == "data frame" and self._reading.purpose == "predict":
            own = self._reading.text_columns or self._reading.remembered().get("text", ["text"])
            is_plain |= taken == {"text": list(own)}  # or every call in a loop would warn
        if is_plain or taken == log.columns:  # an earlier file of the same source said it
            return
        log.columns = taken
        if not self.table.answers and not labels.columns[1:]:
            self._reading.taken.update(taken)
        which = " and ".join(f"{kind}s from {a_few(columns)}" for kind, columns in taken.items())
        log.say(f"{self.table.name}: taking {which}")

    def _account(self, rows: int, blanks: int, counts: Counter[str], log: Log) -> None:
        name, notes = self.table.name, list(self.table.notes)
        if not rows and self.table.is_list:
            raise EverkenError(f"{name}: lists no examples")
        if blanks == rows > 0:
            raise EverkenError(f"{name}: has no label in any row; fill in its label column")
        if blanks:
            notes.append(f"skipped {blanks:,} of {rows:,} rows, whose label is blank or rejected")
        for note in notes + (odd_labels(counts) if self._reading.purpose else []):
            log.say(f"{name}: {note}")

    def _item(self, number: int, row: Row, label: str | None) -> Part:
        if not self._reading.every_row:
            return with_labels(self._example(row, number), [label])
        where, place = self.table.where(number), Place(self.table, number)
        try:
            if isinstance(row, Unusable):
                raise BadExample(row.problem)
            part: Part = self._example(row, number)
        except EverkenError as error:  # a stand-in, which fails in its turn
            place, part = place._replace(problem=str(error)), Text("", None, where)
            if self.content.kind != "text":
                part = Media(where, None, partial(_no_image, where))
        return replace(part, places=[place])

    def _vectors(self, block: list[_Labelled]) -> Vectors:
        """A row without an embedding gets NaN, and so is refused or passed over as any other."""
        table, width = self.table, len(next(filter(is_vector, self.table.sample(self._column))))
        values, places = [], []
        for number, row, _ in block:
            fits = is_vector(cell := row.get(self._column, ())) and len(cell) == width
            values.append(cell if fits else np.full(width, np.nan))
            places.append(Place(table, number, None if fits else f"expected {width} numbers"))
        labels, sources = [one[2] for one in block], [table.where(one[0]) for one in block]
        return Vectors(table.name, as_matrix(values, table.name), labels, sources, places=places)

    def _example(self, row: Row, number: int) -> Part:
        where, cell = self.table.where(number), row.get(self._column)
        location = row.get(self._heading["location"]) if self._is_sheet else None
        if self._is_sheet and (found := self._located(str(location or "").strip(), row)):
            return found
        if self.content.kind == "text":
            texts = (_text(row.get(column), where) for column in self.content.columns)
            return Text("\n".join(filter(None, texts)), source=where)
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
        is_first = [self._column] == self.table.photo_columns[:1]
        row = str(number) if is_first else f"{number},{self._column}"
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
    return (label_text(cell, where) or "").strip()


def _no_image(where: str) -> bytes:
    raise BadExample(f"{where}: the row holds no image")
