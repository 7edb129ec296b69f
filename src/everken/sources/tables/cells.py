"""A row's label, from the cell or cells that hold it."""

import json
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from itertools import dropwhile
from typing import Any

from everken.errors import EverkenError
from everken.sources.labels import a_few, label_text, normalised
from everken.sources.tables.columns import Labels, mark_of
from everken.sources.tables.headings import plain
from everken.sources.tables.label_studio import choices_in
from everken.sources.tables.table import Row, Table

_GAPS = ("nan", "null", "none", "na", "n/a", "#n/a", "<na>", "-", "?")


def label_of(row: Row, labels: Labels, table: Table, where: str) -> str | None:
    """None for a blank."""
    if len(labels.columns) != 1:
        return _marked_class(row, labels.columns, where)
    cell, prefix = row.get(labels.columns[0]), labels.columns[0].removesuffix("label")
    if row.get(f"{prefix}labelled_by") == "model" and cell == row.get(f"{prefix}guess"):
        return None  # the inbox's own guess, which nobody has corrected
    if prefix in table.answers and f"{prefix}answer" in row:
        cell = cell if _is_corrected(row, prefix) else row[f"{prefix}answer"]
    elif prefix != "answer" and str(row.get("answer")) in ("reject", "ignore"):  # Prodigy's
        return None
    cell = _unpacked(cell)
    if names := table.class_names.get(labels.columns[0]):
        cell = _named(cell, names, where)
    elif table.marks_gaps and isinstance(cell, int | float) and cell == -1:
        return None
    label = label_text(cell, where)
    return label.strip() if label and normalised(label) else None


def _is_corrected(row: Row, prefix: str) -> bool:
    """Whether someone has written the `label` in everken's own JSON, where it may be rejected."""
    top, label = row.get(f"{prefix}top"), row.get(f"{prefix}label")
    if isinstance(top, list) and top and isinstance(top[0], dict):
        return bool(label) and label != top[0].get("label")
    return bool(label) and row.get(f"{prefix}probability") is None


def unguarded(row: Row, table: Table) -> Row:
    """Without the apostrophes that keep a spreadsheet from running everken's cells as formulas."""
    # The first of everken's columns. The inbox's tables have `labelled_by`, and no `source`.
    own = [f"{prefix}source" for prefix in table.answers]
    own += [
        f"{prefix}label" for prefix in table.answers if f"{prefix}labelled_by" in table.headings
    ]
    return row | {
        column: re.sub(r"""(^|;)'(?=[ "']*[=+\-@])""", r"\1", row[column])
        for column in dropwhile(lambda heading: heading.lower() not in own, table.headings)
        if isinstance(row.get(column), str)
    }


def _marked_class(row: Row, classes: tuple[str, ...], where: str) -> str | None:
    marks = {name: mark_of(row.get(name)) for name in classes}
    for name, mark in marks.items():
        if mark is None:
            raise EverkenError(f"{where}: expected 0 or 1 under {name!r}, not {row[name]!r}")
    # Roboflow has a column for the photos of no class.
    return label_text([name for name in classes if marks[name] and name != "Unlabeled"], where)


def _unpacked(cell: Any) -> Any:
    """A CSV holds a list of labels as its text, such as ['a', 'b'] or {"choices": ["a", "b"]}."""
    if isinstance(cell, str) and re.match(r"""\s*(\[\s*["'{]|\{"|\[\]$)""", cell):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell if '"' in cell else cell.replace("'", '"'))
    return list(map(choices_in, cell)) if isinstance(cell, list) else choices_in(cell)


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
    first, *others = counts or [""]
    if counts[first] == 1 and len(others) > 1 and all(counts[other] > 2 for other in others):
        notes.append(f"only the first row has the label {first!r}; delete it if it is a heading")
    if joined := [label for label in counts if _joins(label, counts)]:
        notes.append(f"{a_few(joined)} is taken as one class, since an example takes one label")
    bare = {label: plain(unicodedata.normalize("NFKC", label)) or label for label in counts}
    spellings = Counter(bare.values())
    if twins := sorted((one for one in counts if spellings[bare[one]] > 1), key=bare.__getitem__):
        notes.append(f"{a_few(twins, 4)} differ only in case or marks, and are different classes")
    return notes


def _joins(label: str, labels: Counter[str]) -> bool:
    """Whether it begins with one label and ends with another, whatever separates them."""
    gaps = list(re.finditer(r"\W+", label))
    starts = any(label[: gap.start()] in labels for gap in gaps)
    return starts and any(label[gap.end() :] in labels for gap in gaps)
