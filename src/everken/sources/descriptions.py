"""The file that `describe --from` reads: a name on each line, or a CSV of label and description."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from everken.errors import EverkenError
from everken.sources.folders import suffix_of
from everken.sources.labels import a_few, clean_label, normalised
from everken.sources.tables import headings as known
from everken.sources.tables import text_lines
from everken.sources.tables.delimited import SEPARATORS, first_records, records_in, row_under
from everken.sources.tables.table import Unusable, numbered_lines
from everken.sources.trees import Folder

_LABELS = (*known.LABELS, "labels", "name", "product", "intent")
_DESCRIPTIONS = ("description", "descriptions", "text", "prompt", "caption")
_SPREADSHEETS = (".xlsx", ".xls", ".ods")


def read_descriptions(path: Path | str) -> dict[str, str | None]:
    """Each label with its description, or with None if it is only a name."""
    path = Path(path)
    if suffix_of(path.name) in _SPREADSHEETS:
        raise EverkenError(f"{path}: a spreadsheet; save it as 'CSV UTF-8'")
    found: dict[str, str | None] = {}
    for line, label, description in _entries(path):
        label = clean_label(label, f"{path}, line {line}")
        description = normalised(description)
        if description and found.get(label) not in (None, description):
            raise EverkenError(f"{path}, line {line}: {label!r} has two descriptions")
        found[label] = description or found.get(label)
    if not found:
        raise EverkenError(f"{path}: lists no names")
    return found


def _entries(path: Path) -> Iterator[tuple[int, str, str]]:
    lines = partial(text_lines, Folder(path.parent), path.name)
    parse = records_in(str(path), lines)
    tops = [(s, one) for s in SEPARATORS for one in first_records(parse, s) if _named(one.words)]
    if tops:
        separator, line, headings = tops[0][0], tops[0][1].line, tops[0][1].words
    elif suffix_of(path.name) in (".csv", ".tsv"):
        separator = max(
            "\t;,|", key=lambda s: sum(len(r.cells) > 1 for r in first_records(parse, s))
        )
        top = first_records(parse, separator)[:1]
        first = [word for record in top for word in record.words if word]
        is_heading = bool(known.matching(first, _LABELS + _DESCRIPTIONS))
        if len(first) > 2 or (is_heading and not known.matching(first[:1], _LABELS)):
            raise EverkenError(
                f"{path}: expected the columns 'label' and 'description', not {a_few(first, 20)}"
            )
        line, headings = top[0].line if is_heading else 0, ["label", "description"]
    else:  # In a plain list a comma is part of the name, and only a tab starts a description.
        yield from ((number, *text.partition("\t")[::2]) for number, text in numbered_lines(lines))
        return
    label, description = _named(headings)
    for record in (record for record in parse(separator) if record.line > line):
        if not isinstance(row := row_under(headings, record), Unusable):
            yield record.line, row.get(label, ""), row.get(description, "")
        elif row.is_fault:
            raise EverkenError(f"{path}, line {record.line}: {row.problem}")


def _named(headings: list[str]) -> list[str]:
    """The headings of the labels and of the descriptions, if both are there."""
    found = [known.matching(headings, names) for names in (_LABELS, _DESCRIPTIONS)]
    return [some[0] for some in found] if all(found) else []
