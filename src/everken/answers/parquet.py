"""Answers as Parquet. A table that was Parquet keeps its types and metadata."""

import datetime
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from everken.answers.columns import answer_cells, kind_of
from everken.answers.order import Answer, Stopper
from everken.answers.sheet import Sheet, cell_text
from everken.errors import EverkenError, cause
from everken.sources.tables.table import Table

_ROWS_AT_ONCE = 4096
_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
_TYPES[datetime.datetime] = pa.timestamp("us")
_Batch = tuple[pa.Table, list[Any]]
"""The table's own columns, and a result for each row."""


def write_parquet(sheet: Sheet, file: IO[bytes]) -> None:
    names, writer = sheet.names(), None
    with ExitStack() as stack:
        for batch, results in _kept(sheet) if sheet.table and sheet.table.batches else _made(sheet):
            cells = list(map(answer_cells, results))
            for name, heading in names.items():
                batch = batch.append_column(
                    heading, _array([c.get(name) for c in cells], kind_of(name))
                )
            writer = writer or stack.enter_context(pq.ParquetWriter(file, batch.schema))
            try:
                writer.write_table(batch.cast(writer.schema))
            except (pa.ArrowException, ValueError) as error:
                problem = f"has other types than the rows before it ({cause(error)})"
                raise EverkenError(f"{results[0].source}: {problem}") from error


def _kept(sheet: Sheet) -> Iterator[_Batch]:
    for table, answers in sheet.by_table():
        if table is None or table.batches is None:
            raise EverkenError("Parquet and other tables cannot be joined; name one at a time")
        waiting, first = next(answers, None), 0
        for batch in table.batches():
            some: list[Answer] = []
            while waiting and waiting.place and waiting.place.number < first + len(batch):
                some.append(waiting)
                waiting = next(answers, None)
            if rows := [one.place.number - first for one in some if one.place]:
                yield pa.table(batch.take(rows)), [one.result for one in some]
            if waiting is None:
                break
            first += len(batch)


def _made(sheet: Sheet) -> Iterator[_Batch]:
    kinds = _kinds(sheet.table) if sheet.table else {}
    rows = (pair for pair in sheet.rows() if pair[1] is not None)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        own = {c: _array([row.get(c) for row, _ in some], kind) for c, kind in kinds.items()}
        yield pa.table(own or {"": [None] * len(some)}).select(list(own)), [r for _, r in some]


def _kinds(table: Table) -> dict[str, type]:
    """A column keeps its type if every cell has it, and is text otherwise."""
    seen: dict[str, set[type]] = {heading: set() for heading in table.headings}
    for _, row in Stopper().guard(table.rows(table.headings)):
        for heading, cell in row.items():
            if cell is not None:
                is_odd = (type(cell) is int and abs(cell) > 2**53) or getattr(cell, "tzinfo", None)
                seen[heading].add(str if is_odd else type(cell))
    kinds = {c: {float} if some == {int, float} else some for c, some in seen.items()}
    return {
        c: some.pop() if len(some) == 1 and some <= _TYPES.keys() else str
        for c, some in kinds.items()
    }


def _array(cells: list[Any], kind: type) -> pa.Array:
    if kind is str:  # JSON may hold half of a character, which UTF-8 cannot
        cells = [text and text.encode(errors="backslashreplace") for text in map(cell_text, cells)]
    return pa.array(cells, _TYPES[kind])
