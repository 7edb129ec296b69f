"""The file that `describe --from` reads: a name on each line, or a CSV of label and description."""

from pathlib import Path

from everken.errors import EverkenError
from everken.sources.folders import suffix_of
from everken.sources.labels import a_few, clean_label, normalised
from everken.sources.tables import headings as known
from everken.sources.tables import read_text
from everken.sources.tables.delimited import (
    SEPARATORS,
    Record,
    first_records,
    records_of,
    rows_under,
)
from everken.sources.tables.table import numbered_lines, without_fence
from everken.sources.trees import Folder

_LABELS = (*known.LABELS, "labels", "name", "product", "intent")
_DESCRIPTIONS = ("description", "descriptions", "text", "prompt", "caption")
_SPREADSHEETS = (".xlsx", ".xls", ".ods")


def read_descriptions(path: Path | str) -> dict[str, str | None]:
    """Each label with its description, or with None if it is only a name."""
    path = Path(path)
    if suffix_of(path.name) in _SPREADSHEETS:
        raise EverkenError(f"{path}: a spreadsheet; save it as 'CSV UTF-8'")
    text = without_fence(read_text(Folder(path.parent), path.name))
    found: dict[str, str | None] = {}
    for line, label, description in _entries(path, text):
        label = clean_label(label, f"{path}, line {line}")
        description = normalised(description)
        if description and found.get(label) not in (None, description):
            raise EverkenError(f"{path}, line {line}: {label!r} has two descriptions")
        found[label] = description or found.get(label)
    if not found:
        raise EverkenError(f"{path}: lists no names")
    return found


def _entries(path: Path, text: str) -> list[tuple[int, str, str]]:
    for separator in SEPARATORS:
        for line, cells in first_records(text, separator):
            labels, descriptions = (known.matching(cells, n) for n in (_LABELS, _DESCRIPTIONS))
            if labels and descriptions:
                below = [r for r in records_of(str(path), text, separator) if r.line > line]
                return _columns(path, below, cells, labels[0], descriptions[0])
    if suffix_of(path.name) in (".csv", ".tsv"):
        return _without_known_heading(path, text)
    # In a plain list a comma is part of the name, and only a tab starts a description.
    lines = ((number, line.partition("\t")) for number, line in numbered_lines(text))
    return [(number, name, description) for number, (name, _, description) in lines]


def _without_known_heading(path: Path, text: str) -> list[tuple[int, str, str]]:
    def rows_parted(separator: str) -> int:
        return sum(len(cells) > 1 for _, cells in first_records(text, separator))

    records = list(records_of(str(path), text, max("\t;,|", key=rows_parted)))
    first = [cell for record in records[:1] for cell in record.cells if cell]
    has_heading = bool(known.matching(first, _LABELS + _DESCRIPTIONS))
    if len(first) > 2 or (has_heading and not known.matching(first[:1], _LABELS)):
        raise EverkenError(
            f"{path}: expected the columns 'label' and 'description', not {a_few(first, 20)}"
        )
    return _columns(path, records[has_heading:], ["label", "description"], "label", "description")


def _columns(
    path: Path, records: list[Record], headings: list[str], label: str, description: str
) -> list[tuple[int, str, str]]:
    rows = rows_under(str(path), headings, records)
    return [(line, row.get(label, ""), row.get(description, "")) for line, row in rows]
