"""Rows under headings, whatever format held them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from everken.errors import EverkenError

Row = dict[str, Any]
Lines = Callable[[], Iterator[str]]
_SAMPLE_ROWS = 16
_OWN_COLUMNS = (
    ("guess", "probability"),
    ("guess", "location"),
    ("source", "answer", "probability"),
)


class Unusable(Row):
    """A row that holds no example. Unless that is a fault, reading may pass over it."""

    def __init__(self, cells: Row, problem: str, is_fault: bool = True) -> None:
        super().__init__(cells)
        self.problem, self.is_fault = problem, is_fault


@dataclass
class Table:
    name: str
    layout: str
    headings: list[str]
    rows: Callable[[Sequence[str]], Iterable[tuple[int, Row]]]
    """Given the columns that are wanted, each row's number and at least those cells."""
    by_line: bool = True
    """Rows are numbered by their line from 1, and not by their place from 0."""
    is_list: bool = True
    """A file that people fill in, where a blank label means "not yet"."""
    class_names: dict[str, list[str]] = field(default_factory=dict)
    """For each column of class numbers, what they stand for."""
    photo_columns: list[str] = field(default_factory=list)
    """Columns whose type says that they hold photos."""
    marks_gaps: bool = False
    """A label of −1 is the Hub's mark for an unlabelled row."""
    location: str | None = None
    """Where the file is, if photos can be read again from its rows."""
    questions: list[str] | None = None
    """The only columns that may hold labels, where the format tells them from the rest."""
    titles: Sequence[Any] = ()
    """The heading row as it was written, if the format has one."""
    separator: str = ","
    is_from_excel: bool = False
    batches: Callable[[], Iterator[Any]] | None = None
    """Parquet's own record batches, whose types `rows` does not keep."""
    notes: list[str] = field(default_factory=list)

    @cached_property
    def answers(self) -> list[str]:
        """The prefix of each set of columns that everken added, if it wrote the table."""
        names = set(map(str.lower, self.headings))
        prefixes = {found[0] for name in names if (found := re.match(r"everken\d*_|", name))}
        return [p for p in prefixes if any({p + c for c in own} <= names for own in _OWN_COLUMNS)]

    def where(self, number: int) -> str:
        return f"{self.name}, line {number}" if self.by_line else f"{self.name}[{number}]"

    def head(self, columns: Sequence[str], size: int) -> list[Row]:
        """The first usable rows, as far as they can be read. The real reading says why not."""
        rows: list[Row] = []
        with suppress(EverkenError):
            rows += islice((r for _, r in self.rows(columns) if not isinstance(r, Unusable)), size)
        return rows

    @cached_property
    def _first_rows(self) -> list[Row]:
        plain = [heading for heading in self.headings if heading not in self.photo_columns]
        return self.head(plain, _SAMPLE_ROWS) if plain else []

    def sample(self, heading: str) -> list[Any]:
        """The column's first few cells, without the blank ones."""
        cells = (row.get(heading) for row in self._first_rows)
        return [c for c in cells if c is not None and (not isinstance(c, str) or c.strip())]


def table_of(name: str, layout: str, rows: list[tuple[int, Row]], **more: Any) -> Table:
    """A table of records, which need not all have the same keys."""
    headings = list(dict.fromkeys(heading for _, row in rows for heading in row))
    return Table(name, layout, headings, lambda columns: rows, **more)


def numbered_lines(lines: Lines) -> Iterator[tuple[int, str]]:
    """The lines that hold something, stripped."""
    return ((number, line) for number, line in enumerate(map(str.strip, lines()), 1) if line)
