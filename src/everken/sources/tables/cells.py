"""A row's label, from the cell or cells that hold it."""

import json
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from everken.errors import EverkenError
from everken.sources.labels import a_few, label_text, normalised
from everken.sources.tables.columns import Labels, mark_of
from everken.sources.tables.table import Row, Table

_GAPS = ("nan", "null", "none", "na", "n/a", "#n/a", "<na>", "-", "?")


def label_of(row: Row, labels: Labels, table: Table, where: str) -> str | None:
    """None for a blank."""
    if len(labels.columns) != 1:
        return _marked_class(row, labels.columns, where)
    if labels.columns == ("answer",) and _is_corrected(row):
        return label_text(row["label"], where)
    cell = _unpacked(row.get(labels.columns[0]))
    if names := table.class_names.get(labels.columns[0]):
        cell = _named(cell, names, where)
    elif table.marks_gaps and isinstance(cell, int | float) and cell == -1:
        return None
    label = label_text(cell, where)
    return label if label and normalised(label) else None


def _is_corrected(row: Row) -> bool:
    """Whether someone has written the `label` in everken's own JSON."""
    top, label = row.get("top"), row.get("label")
    if isinstance(top, list) and top and isinstance(top[0], dict):
        return bool(label) and label != top[0].get("label")
    return bool(label) and "probability" in row and row["probability"] is None


def _marked_class(row: Row, classes: tuple[str, ...], where: str) -> str | None:
    marks = {name: mark_of(row.get(name)) for name in classes}
    for name, mark in marks.items():
        if mark is None:
            raise EverkenError(f"{where}: expected 0 or 1 under {name!r}, not {row[name]!r}")
    # Roboflow has a column for the photos of no class.
    return label_text([name for name in classes if marks[name] and name != "Unlabeled"], where)


def _unpacked(cell: Any) -> Any:
    """A CSV holds a list of labels as its text, such as ['a', 'b'] or {"choices": ["a", "b"]}."""
    if isinstance(cell, str) and re.match(r"""\[\s*["'{]|\{"choices"|\[\]$""", cell):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell if '"' in cell else cell.replace("'", '"'))
    return cell.get("choices", cell) if isinstance(cell, dict) else cell


def _named(cell: Any, names: list[str], where: str) -> Any:
    """A number past either end of the names, as the Hub's −1 is, stands for no label."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, list):
        return [_named(one, names, where) for one in cell]
    text = label_text(int(cell) if isinstance(cell, bool) else cell, where)
    if not text or (isinstance(cell, str) and cell in names):
        return text
    if not re.fullmatch(r"-?\d{1,18}", text):
        raise EverkenError(f"{where}: {text!r} is not among the file's classes, {a_few(names)}")
    return names[int(text)] if 0 <= int(text) < len(names) else None


def odd_labels(counts: Counter[str]) -> list[str]:
    """Notes on labels that are kept as written, but may not be meant as classes."""
    notes = []
    if gaps := [label for label in counts if label.lower() in _GAPS]:
        notes.append(f"{a_few(gaps)} is taken as a class; leave a missing label blank")
    pieces = {label: re.split(r"\s*[,;|]\s*|\s+", label) for label in counts}
    joined = [
        label
        for label, parts in pieces.items()
        if len(parts) > 1 and all(part in counts for part in parts)
    ]
    if joined:
        notes.append(f"{a_few(joined)} is taken as one class, since an example takes one label")
    spellings = Counter(label.casefold() for label in counts)
    if twins := sorted((one for one in counts if spellings[one.casefold()] > 1), key=str.casefold):
        notes.append(f"labels that differ only in case are different classes: {a_few(twins, 4)}")
    return notes
