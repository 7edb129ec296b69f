"""Data frames and Hugging Face data sets, known by their shape so that neither is imported."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from everken.errors import EverkenError
from everken.sources.items import Part, Vectors
from everken.sources.labels import is_missing
from everken.sources.log import Log
from everken.sources.reading import Reading
from everken.sources.splits import WHOLE, read_chosen, split_named
from everken.sources.tables import headings as known
from everken.sources.tables.cells import label_of
from everken.sources.tables.columns import Content, label_columns
from everken.sources.tables.examples import Examples
from everken.sources.tables.finder import Finder
from everken.sources.tables.table import Row, Table, table_of
from everken.sources.trees import Folder
from everken.sources.vectors import as_matrix


def is_table(thing: Any) -> bool:
    return isinstance(thing, Mapping) or _is_frame(thing) or _is_data_set(thing)


def _is_splits(thing: Any) -> bool:
    return isinstance(thing, Mapping) and bool(thing) and all(map(_is_data_set, thing.values()))


def _is_frame(thing: Any) -> bool:
    is_arrow = hasattr(thing, "column_names")  # whose `columns` are not names
    return hasattr(thing, "columns") and hasattr(thing, "__array__") and not is_arrow


def _is_data_set(thing: Any) -> bool:
    return hasattr(thing, "features") and hasattr(thing, "column_names")


def read_table(thing: Any, name: str, reading: Reading, log: Log) -> Iterator[Part]:
    """A data frame, a data set, a dictionary of data sets by split, or a row or slice of one."""
    if _is_splits(thing):
        whole = replace(reading, split="all")
        splits = {
            split_named(str(key)) or str(key): partial(read_table, one, f"{name}[{key}]", whole)
            for key, one in thing.items()
        }
        return read_chosen(name, splits, reading, log)
    if isinstance(thing, Mapping):
        table = _dictionary_table(thing, name)
    else:
        table = _data_set_table(thing, name) if _is_data_set(thing) else _frame_table(thing, name)
    if (vectors := _vectors(thing, table, reading)) is not None:
        return read_chosen(name, {WHOLE: lambda log: iter([vectors])}, reading, log)
    finder = Finder(Folder(Path()), "", photos=list, confined=reading.confined)
    return read_chosen(name, Examples(table, finder, reading).splits(), reading, log)


def _dictionary_table(thing: Mapping[Any, Any], name: str) -> Table:
    """Of columns, if every value is a list, and otherwise of one row."""
    headings, values = list(map(str, thing)), list(thing.values())
    is_slice = all(isinstance(value, list | tuple) for value in values)
    if is_slice and len(set(map(len, values))) > 1:
        raise EverkenError(f"{name}: the columns differ in length")
    cells = zip(*values, strict=True) if is_slice else [values]
    rows = [dict(zip(headings, row, strict=True)) for row in cells]
    photos = ["bytes"] if thing.get("bytes") else []
    numbered = list(enumerate(rows))
    return table_of(
        name, "dictionary", numbered, by_line=False, is_list=False, photo_columns=photos
    )


def _frame_table(frame: Any, name: str) -> Table:
    columns = {str(column): column for column in frame.columns}

    def rows(wanted: Sequence[str]) -> Iterator[tuple[int, Row]]:
        for number, cells in enumerate(zip(*(frame[columns[c]] for c in wanted), strict=True)):
            cells = tuple(None if is_missing(cell) else cell for cell in cells)
            yield number, dict(zip(wanted, cells, strict=True))

    return Table(name, "data frame", list(columns), rows, by_line=False, is_list=False)


def _data_set_table(data_set: Any, name: str) -> Table:
    features = dict(data_set.features or {})
    photos = [column for column, kind in features.items() if type(kind).__name__ == "Image"]
    if hasattr(data_set, "with_format"):
        data_set = data_set.with_format(None)
    for column in photos if hasattr(data_set, "cast_column") else ():
        # Undecoded, a photo is the same example as in the file that it came from.
        data_set = data_set.cast_column(column, type(features[column])(decode=False))
    names = {
        column: getattr(getattr(kind, "feature", kind), "names", None)
        for column, kind in features.items()
    }

    def rows(wanted: Sequence[str]) -> Iterator[tuple[int, Row]]:
        narrow = hasattr(data_set, "select_columns")
        return enumerate(data_set.select_columns(list(wanted)) if narrow else data_set)

    return Table(
        name,
        "data set",
        list(data_set.column_names or next(iter(data_set), ())),
        rows,
        by_line=False,
        is_list=False,
        class_names={column: list(found) for column, found in names.items() if found},
        photo_columns=photos,
        marks_gaps=True,
    )


def _vectors(thing: Any, table: Table, reading: Reading) -> Vectors | None:
    """For a frame of numbers beside at most a label."""
    named = reading.path_column or reading.text_column
    if named or (numbers := _number_columns(thing, table, reading)) is None:
        return None
    values = np.asarray(thing if len(numbers) == len(thing.columns) else thing[numbers], float)
    matrix = as_matrix(values, table.name)
    labels: list[str | None] = [None] * len(matrix)
    content = Content("vector", list(map(str, numbers)))
    if reading.wants_labels and (found := label_columns(table, content, reading)).columns:
        labels = [
            label_of(row, found, table, table.where(n)) for n, row in table.rows(found.columns)
        ]
    return Vectors(table.name, matrix, labels)


def _number_columns(thing: Any, table: Table, reading: Reading) -> list[Any] | None:
    if not _is_frame(thing):
        return None
    if len(set(map(str, thing.columns))) < len(thing.columns):
        if np.asarray(thing).dtype.kind not in "fiub":
            raise EverkenError(f"{table.name}: the data frame repeats a column's name")
        return list(thing.columns)
    if reading.reads == "text" and known.matching(table.headings, known.TEXTS + known.BODIES):
        return None  # a column of texts that are all missing has the type of numbers
    usual = known.matching(table.headings, known.LABELS + known.OTHER_LABELS)
    named = [c for c in usual if c == "label" or np.asarray(thing[c]).dtype.kind not in "fiub"]
    label = reading.label_column or next(iter(named), None)
    rest = [column for column in thing.columns if str(column) != label]
    numbers = [column for column in rest if np.asarray(thing[column]).dtype.kind in "fiub"]
    return numbers if numbers and len(numbers) == len(rest) else None
