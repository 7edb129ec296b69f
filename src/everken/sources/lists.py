"""A CSV of paths and labels, as people and spreadsheets save one."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from everken.errors import EverkenError, cause
from everken.sources.folders import PHOTO_SUFFIXES, photo_item
from everken.sources.items import Photo

_PATH_HEADINGS = ("path", "filepath", "imagepath", "file", "filename", "image", "photo", "source")
_LABEL_HEADINGS = ("label", "class", "classname", "category")
_Row = tuple[int, list[str]]


def read_csv(path: Path) -> Iterator[Photo]:
    """Relative paths start from the CSV's own folder."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise EverkenError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    heading, rows, path_column, label_column = _table(path, text)
    if not rows:
        raise EverkenError(f"{path}: lists no photos")
    for line, cells in rows:
        if cells == heading:  # two lists joined end to end
            continue
        if any(cells[len(heading) :]):
            raise EverkenError(
                f"{path}, line {line}: more cells than columns; quote text that holds a separator"
            )
        cells = cells + [""] * len(heading)
        if not cells[path_column]:
            raise EverkenError(f"{path}, line {line}: the path is empty")
        label = None if label_column is None else cells[label_column] or None
        yield photo_item(_locate(path.parent, cells[path_column]), label)


def _locate(folder: Path, written: str) -> Path:
    """The file meant, though Windows wrote its slashes or macOS its accents."""
    forward = written.replace("\\", "/")
    spellings = (written, *(unicodedata.normalize(form, forward) for form in ("NFC", "NFD")))
    paths = [folder / spelling for spelling in spellings]
    return next(filter(os.path.exists, paths), paths[0])


def _table(path: Path, text: str) -> tuple[list[str], list[_Row], int, int | None]:
    """The heading, the rows below it, and the columns of paths and labels."""
    tables = [_rows(path, text, separator) for separator in ",;\t|"]
    for rows in tables:
        for place, (_, cells) in enumerate(rows[:50]):
            paths, labels = _column(cells, _PATH_HEADINGS), _column(cells, _LABEL_HEADINGS)
            if paths is not None and labels is not None:
                return cells, rows[place + 1 :], paths, labels
    for rows in tables:
        first = rows[0][1] if rows else []
        if len(first) == 2 and Path(first[0]).suffix.lower() in PHOTO_SUFFIXES:
            return ["path", "label"], rows, 0, 1
    for rows in tables:
        if rows and (paths := _column(rows[0][1], _PATH_HEADINGS)) is not None:
            return rows[0][1], rows[1:], paths, None
    raise EverkenError(f"{path}: found no heading row with the columns 'path' and 'label'")


def _rows(path: Path, text: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise EverkenError(f"{path}, line {reader.line_num}: {cause(error)}") from error
    return [row for row in rows if any(row[1])]


def _column(cells: list[str], headings: tuple[str, ...]) -> int | None:
    names = [re.sub(r"[\s_-]", "", cell.lower()) for cell in cells]
    return next((names.index(heading) for heading in headings if heading in names), None)
