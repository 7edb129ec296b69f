"""Rows under headings, whatever format held them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

Row = dict[str, Any]
_SAMPLE_ROWS = 16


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

    def where(self, number: int) -> str:
        return f"{self.name}, line {number}" if self.by_line else f"{self.name}[{number}]"

    @cached_property
    def _first_rows(self) -> list[Row]:
        plain = [heading for heading in self.headings if heading not in self.photo_columns]
        return [row for _, row in islice(self.rows(plain), _SAMPLE_ROWS)] if plain else []

    def sample(self, heading: str) -> list[Any]:
        """The column's first few cells, without the blank ones."""
        cells = (row.get(heading) for row in self._first_rows)
        return [c for c in cells if c is not None and (not isinstance(c, str) or c.strip())]


def table_of(name: str, layout: str, rows: list[tuple[int, Row]], **more: Any) -> Table:
    """A table of records, which need not all have the same keys."""
    headings = list(dict.fromkeys(heading for _, row in rows for heading in row))
    return Table(name, layout, headings, lambda columns: rows, **more)


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that hold something, stripped."""
    lines = enumerate(map(str.strip, without_fence(text).split("\n")), 1)
    return ((number, line) for number, line in lines if line)


def without_fence(text: str) -> str:
    """What is inside the Markdown fence that a pasted list comes in. Lines keep their numbers."""
    fenced = re.match(r"\s*```[\w-]*[ \t]*\n", text)
    if fenced and (end := text.rfind("```")) >= fenced.end():
        return "\n" * fenced[0].count("\n") + text[fenced.end() : end]
    return text.rstrip("\x1a")  # the end-of-file mark that DOS tools append
