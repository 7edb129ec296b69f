"""CSV and its kin, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from everken.errors import EverkenError, cause
from everken.sources.folders import is_photo
from everken.sources.reading import Reading
from everken.sources.tables import headings as known
from everken.sources.tables.table import Row, Table, without_fence

SEPARATORS = ",;\t|"
_TITLE_ROWS = 50


class Record(NamedTuple):
    line: int
    cells: list[str]


class _Top(NamedTuple):
    separator: str
    headings: list[str]
    first_line: int
    """Of the rows below the heading."""


def delimited_table(name: str, text: str, reading: Reading) -> Table:
    text = without_fence(text)
    top = _known_top(text, reading) or _likeliest_top(name, text)
    records = [r for r in records_of(name, text, top.separator) if r.line >= top.first_line]
    headings = _distinct(top.headings)
    rows = rows_under(name, top.headings, records)
    # Only everken's own sheets carry its guard against formulas.
    names = set(map(str.lower, headings))
    if "source" in names and names & {"guess", "location", "probability"}:
        rows = [(line, {key: _unguarded(cell) for key, cell in row.items()}) for line, row in rows]
    _refuse_swallowed_rows(name, rows, headings, top.separator)
    return Table(name, "CSV list", headings, lambda columns: rows)


def rows_under(name: str, headings: list[str], records: list[Record]) -> list[tuple[int, Row]]:
    keys, rows = _distinct(headings), []
    for line, cells in records:
        if cells == headings or _is_rule(cells):  # lists joined end to end, or Markdown
            continue
        if any(cells[len(headings) :]):
            raise EverkenError(
                f"{name}, line {line}: more cells than columns; quote text that holds a separator"
            )
        rows.append((line, dict(zip(keys, cells, strict=False))))
    return rows


def has_known_heading(text: str, reading: Reading) -> bool:
    return _known_top(without_fence(text), reading) is not None


def records_of(name: str, text: str, separator: str) -> Iterator[Record]:
    """The rows that hold something, each with the line on which it starts."""
    lines = io.StringIO(text).readlines()
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            if any("\n" in cell for cell in cells):
                _require_closed_quotes(lines[start : reader.line_num], separator)
            if any(cells := [cell.strip() for cell in cells]):
                yield Record(start + 1, cells)
            start = reader.line_num
    except csv.Error as error:
        if reader.line_num == start + 1 and "limit" in str(error):
            raise EverkenError(f"{name}, line {start + 1}: {cause(error)}") from error
        raise _open_quote(name, start + 1) from error


def _require_closed_quotes(lines: list[str], separator: str) -> None:
    """The csv module lets a stray quote run on over later rows, unless it is strict."""
    tidy = [re.sub(rf'" +(?={re.escape(separator)}|$)', '"', line) for line in lines]
    list(csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=True))


def _open_quote(name: str, line: int) -> EverkenError:
    return EverkenError(
        f'{name}, line {line}: a quote (") opens a cell and is not closed on that row; '
        "remove it, or double it inside a quoted cell"
    )


def _refuse_swallowed_rows(
    name: str, rows: list[tuple[int, Row]], headings: list[str], separator: str
) -> None:
    """Two stray quotes make one valid cell of the rows between them. Those still look like rows."""
    label_columns = known.matching(headings, known.LABELS + known.OTHER_LABELS)
    labels = {row.get(column) for _, row in rows for column in label_columns} - {""}
    for line, row in rows:
        inside = (part for cell in row.values() if "\n" in cell for part in cell.split("\n"))
        for cells in (part.split(separator) for part in inside):
            if len(cells) == len(headings) > 1 and any(c in labels or is_photo(c) for c in cells):
                raise _open_quote(name, line)


def first_records(text: str, separator: str) -> list[Record]:
    """As far as they can be read, since this may be the wrong separator."""
    records: list[Record] = []
    with suppress(EverkenError):
        for record in islice(records_of("", text[: 2**18], separator), _TITLE_ROWS):
            records.append(record)
    return records


def _known_top(text: str, reading: Reading) -> _Top | None:
    """The first row that names both the examples and their labels, or only a column of examples."""
    named = [known.plain(name) for name in (reading.path_column, reading.text_column) if name]
    contents = {*named, *known.PATHS, *known.IDS, *known.TEXTS}
    labels = {known.plain(reading.label_column or "label"), *known.LABELS, *known.OTHER_LABELS}
    for separator in SEPARATORS:
        for line, cells in first_records(text, separator):
            names = set(map(known.plain, cells))
            if names & contents and names & labels and not any(map(is_photo, cells)):
                return _Top(separator, cells, line + 1)
    for line, cells in first_records(text, ",")[:1]:
        if len(cells) == 1 and known.plain(cells[0]) in contents and cells[0][0].isalpha():
            return _Top(",", cells, line + 1)
    return None


def _likeliest_top(name: str, text: str) -> _Top:
    """Under the separator that gives the most columns, the first row that is not a title."""
    tables = {separator: first_records(text, separator) for separator in SEPARATORS}

    def usual_width(separator: str) -> int:
        widths = Counter(len(cells) for _, cells in tables[separator])
        return max(widths, key=lambda width: (widths[width], width), default=0)

    def parts_a_path(separator: str) -> bool:
        return any(len(cells) > 1 and any(map(is_photo, cells)) for _, cells in tables[separator])

    separator = max(SEPARATORS, key=lambda one: (parts_a_path(one), usual_width(one)))
    width = usual_width(separator)
    for line, cells in tables[separator]:
        if any(map(is_photo, cells)):
            return _Top(separator, _headings_for(cells), line)
        if sum(map(bool, cells)) >= min(2, width) and len(cells) >= width:
            return _Top(separator, cells, line + 1)
    list(records_of(name, text, separator))  # a stray quote is the likelier cause
    raise EverkenError(f"{name}: found no heading row" if text.strip() else f"{name}: is empty")


def _headings_for(cells: list[str]) -> list[str]:
    """For a list that has none."""
    if sum(map(bool, cells)) > 2 or sum(map(is_photo, cells)) > 1:
        return [str(number) for number in range(1, len(cells) + 1)]
    path = next(place for place, cell in enumerate(cells) if is_photo(cell))
    label = next((p for p, cell in enumerate(cells) if cell and p != path), path + 1)
    return [{path: "path", label: "label"}.get(place, "") for place in range(len(cells))]


def _distinct(headings: list[str]) -> list[str]:
    """A repeated heading gets a mark after it, so that it keeps its cells."""
    seen: Counter[str] = Counter()
    distinct = []
    for heading in headings:
        distinct.append(heading + "'" * seen[heading])
        seen[heading] += 1
    return distinct


def _is_rule(cells: list[str]) -> bool:
    return "---" in max(cells, key=len) and all(re.fullmatch(r"[-:+]*", cell) for cell in cells)


def _unguarded(cell: str) -> str:
    """Without the apostrophes that keep a spreadsheet from running a cell as a formula."""
    return re.sub(r"""(^|;)'(?=[ "']*[=+\-@])""", r"\1", cell)
