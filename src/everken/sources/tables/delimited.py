"""CSV and its kin, as people and spreadsheets save them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from csv import QUOTE_NONE
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import count, islice
from typing import Any, NamedTuple

from everken.errors import EverkenError
from everken.sources.folders import is_photo
from everken.sources.reading import Reading
from everken.sources.tables import headings as known
from everken.sources.tables.table import Lines, Row, Table, Unusable

SEPARATORS = ",;\t|"
_TITLE_ROWS = 50

# The limit on a cell's length holds for the whole program, so this raises it in a private copy.
_SPEC: Any = find_spec("_csv")
_SPEC.loader.exec_module(_csv := module_from_spec(_SPEC))
_csv.field_size_limit(2**30)


class _OpenQuote(EverkenError):
    pass


class Record(NamedTuple):
    line: int
    cells: Sequence[Any]
    """As they were written."""
    may_be_rows: bool = False
    """Two stray quotes make one valid cell of the rows between them, which still look like rows."""

    @property
    def words(self) -> list[str]:
        return ["" if cell is None else str(cell).strip() for cell in self.cells]


Parse = Callable[[str], Iterator[Record]]
"""A file's records under a separator."""


def delimited_table(name: str, parse: Parse, reading: Reading, layout: str = "CSV list") -> Table:
    separator, top = known_top(parse, reading) or _likeliest_top(name, parse)

    def rows(columns: Sequence[str]) -> Iterator[tuple[int, Row]]:
        for record in parse(separator):
            if record.may_be_rows and not table.notes:
                table.notes.append(
                    f"the lines of a cell at line {record.line} look like rows; "
                    'if they are, remove the quote (") that opens it'
                )
            if record.line > top.line:
                yield record.line, row_under(table.headings, record)

    table = Table(name, layout, _distinct(top.words), rows, titles=top.cells, separator=separator)
    return table


def row_under(headings: list[str], record: Record) -> Row:
    words, row = record.words, dict(zip(headings, record.cells, strict=False))
    if more := list(filter(None, words[len(headings) :])):
        return Unusable(row, f"more cells than columns {more}; quote text that holds a separator")
    if not any(words):
        return Unusable(row, "the row is blank", is_fault=False)
    is_rule = "---" in max(words, key=len) and all(re.fullmatch(r"[-:+]*", w) for w in words)
    if is_rule or words == headings:  # Markdown, or lists joined end to end
        return Unusable(row, "the row is part of a heading", is_fault=False)
    return row


def records_in(name: str, lines: Lines) -> Parse:
    @cache
    def quotes_are_text() -> bool:
        """Many programs quote nothing between tabs. Then every line is a row, quotes or not."""
        widths = Counter(line.count("\t") for line in lines() if line.strip("\r\n"))
        if len(widths) != 1 or 0 in widths:
            return False
        with suppress(_csv.Error):
            rows = _csv.reader(lines(), delimiter="\t", strict=True)
            return Counter(len(row) - 1 for row in rows if row) != widths
        return True

    def parse(separator: str) -> Iterator[Record]:
        if separator == "\t" and "\t" in "".join(islice(lines(), 9)) and quotes_are_text():
            return map(Record, count(1), _csv.reader(lines(), delimiter="\t", quoting=QUOTE_NONE))
        return _records(name, lines(), separator)

    return parse


def _records(name: str, lines: Iterable[str], separator: str) -> Iterator[Record]:
    def held_back(line: str) -> str:
        held.append(line)
        return line

    held: list[str] = []
    number, between = 1, re.escape(separator)
    try:
        for cells in _csv.reader(map(held_back, lines), delimiter=separator, skipinitialspace=True):
            may_be_rows = False
            if held[1:] or (cells and cells[-1].endswith(("\n", "\r"))):
                # The csv module lets a stray quote run on over later rows, unless it is strict.
                tidy = [re.sub(rf'" +(?={between}|\s*$)', '"', line) for line in held]
                list(_csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=True))
                widths = {len(re.split(rf"{between}(?=\S)", line)) for line in held}
                may_be_rows = widths == {len(cells)} != {1}
            if held[0][0] == " " or f"{separator} " in "".join(held):
                spaced = next(_csv.reader(held, delimiter=separator))
                cells = spaced if [*map(str.strip, spaced)] == [*map(str.strip, cells)] else cells
            yield Record(number, cells, may_be_rows)
            number += len(held)
            held.clear()
    except _csv.Error as error:
        raise _OpenQuote(
            f'{name}, line {number}: a quote (") opens a cell and is not closed on that row; '
            "remove it, or double it inside a quoted cell"
        ) from error


def first_records(parse: Parse, separator: str) -> list[Record]:
    """Those that hold something, as far as they can be read: this may be the wrong separator."""
    records: list[Record] = []
    with suppress(_OpenQuote):
        records += islice((one for one in parse(separator) if any(one.words)), _TITLE_ROWS)
    return records


def known_top(parse: Parse, reading: Reading) -> tuple[str, Record] | None:
    """The first row that names both examples and labels, or a top row that names examples."""
    remembered = reading.remembered()
    named = (reading.path_column or "path", *reading.text_columns, *remembered.get("text", ()))
    contents = {*map(known.plain, named), *known.PATHS, *known.IDS, *known.TEXTS, *known.BODIES}
    labels = {known.plain(reading.label_column or "label"), *known.LABELS, *known.OTHER_LABELS}
    tops = []
    for separator in SEPARATORS:
        for place, record in enumerate(first_records(parse, separator)):
            names = set(map(known.plain, words := record.words))
            if names & contents and names & labels and not any(map(is_photo, words)):
                return separator, record
            is_prose = any(str(cell).startswith(" ") for cell in record.cells[1:])
            if names & contents and not place and not is_prose and not any(map(is_photo, words)):
                tops.append((separator, record))
    return max(tops, key=lambda top: len(top[1].cells), default=None)


def _likeliest_top(name: str, parse: Parse) -> tuple[str, Record]:
    """Under the separator that gives the most columns, the first row that is not a title."""
    tables = {separator: first_records(parse, separator) for separator in SEPARATORS}

    def usual_width(separator: str) -> int:
        widths = Counter(len(record.cells) for record in tables[separator])
        return max(widths, key=lambda width: (widths[width], width), default=0)

    def parts_a_path(separator: str) -> bool:
        return any(one.cells[1:] and any(map(is_photo, one.words)) for one in tables[separator])

    separator = max(SEPARATORS, key=lambda one: (parts_a_path(one), usual_width(one)))
    width = usual_width(separator)
    for record in tables[separator]:
        if any(map(is_photo, words := record.words)):
            return separator, Record(record.line - 1, _headings_for(words))
        if sum(map(bool, words)) >= min(2, width) and len(words) >= width:
            return separator, record
    filled = sum(any(one.words) for one in parse(separator))  # raises on a stray quote
    raise EverkenError(f"{name}: found no heading row" if filled else f"{name}: is empty")


def _headings_for(cells: list[str]) -> list[str]:
    """For a list that has none."""
    if sum(map(bool, cells)) > 2 or sum(map(is_photo, cells)) > 1:
        return [str(number) for number in range(1, len(cells) + 1)]
    return ["path" if is_photo(cell) else "label" * bool(cell or cells[2:] == []) for cell in cells]


def _distinct(headings: list[str]) -> list[str]:
    """A repeated heading gets a mark after it, so that it keeps its cells."""
    return [one + "'" * headings[:place].count(one) for place, one in enumerate(headings)]
