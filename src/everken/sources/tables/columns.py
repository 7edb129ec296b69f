"""Which column of a table holds the examples, and which their labels."""

import os
import re
from dataclasses import dataclass
from typing import Any

from everken.errors import EverkenError, option
from everken.sources.folders import is_photo
from everken.sources.labels import a_few
from everken.sources.reading import Reading
from everken.sources.tables import headings as known
from everken.sources.tables.table import Table

_COUNTERS = (*known.IDS, "index", "idx", "unnamed0", "annotator", "annotationid", "agreement")


class NoExamples(EverkenError):
    """The table is about something else."""


class Doubt(EverkenError):
    """An option must say where the table's labels are."""


@dataclass(frozen=True)
class Content:
    column: str
    is_text: bool = False


@dataclass(frozen=True)
class Labels:
    """One column of labels, or several with a mark for each class. None at all is `columns=()`."""

    columns: tuple[str, ...] = ()
    guessed: bool = False
    """No usual heading said so, and other columns might have been meant."""


def content_column(table: Table, reading: Reading) -> Content:
    if reading.text_column is not None:
        return Content(_named(table, reading.text_column), is_text=True)
    if reading.path_column is not None:
        return Content(_named(table, reading.path_column))
    texts = _text_columns(table, reading)
    if (reading.reads != "text" or not texts) and (photos := _photo_column(table, bool(texts))):
        return Content(photos)
    if len(texts) == 1 or (texts and known.plain(texts[0]) == "text"):
        return Content(texts[0], is_text=True)
    options = [option("path_column")] * (reading.reads != "text" and not texts)
    options += [option("text_column")] * (reading.reads != "photos" or bool(texts))
    problem = "several columns of text" if texts else "no heading row with a column of examples"
    raise NoExamples(f"{table.name}: found {problem}; {_choose(table, ' or '.join(options))}")


def _photo_column(table: Table, has_text: bool) -> str | None:
    paths = known.matching(table.headings, known.PATHS)
    showing = [
        column for column in (*paths, *table.headings) if _shows_photos(table.sample(column))
    ]
    # Beside a column of text, a `source` or an `id` that names no photo is only a remark.
    by_heading = [] if has_text else paths + known.matching(table.headings, known.IDS)
    return next(iter(table.photo_columns + showing + by_heading), None)


def _text_columns(table: Table, reading: Reading) -> list[str]:
    texts = [c for c in known.matching(table.headings, known.TEXTS) if c != reading.label_column]
    if reading.reads == "photos" and known.matching(table.headings, known.PATHS):
        return []
    if texts or reading.reads != "text":
        return texts
    taken = (*known.LABELS, *known.OTHER_LABELS, *known.LABEL_NAMES, *known.IDS, "")
    left = [c for c in table.headings if known.plain(c) not in taken and c != reading.label_column]
    left = [c for c in left if c not in table.photo_columns and not _shows_photos(table.sample(c))]
    # Without any known heading, the first row may be an example.
    return left if len(left) == 1 and len(table.headings) > 1 else []


def _shows_photos(cells: list[Any]) -> bool:
    return sum(map(_is_photo_cell, cells)) > len(cells) / 2


def _is_photo_cell(cell: Any) -> bool:
    if isinstance(cell, dict):
        return "path" in cell or "bytes" in cell
    if isinstance(cell, str | os.PathLike):
        text = str(cell).strip()
        return is_photo(text) or bool(re.search(r"\.(parquet|npz)\[\d+(,.*)?\]$", text))
    return isinstance(cell, bytes) or hasattr(cell, "getexif") or getattr(cell, "ndim", 0) > 1


def label_columns(table: Table, content: Content, reading: Reading) -> Labels:
    if reading.label_column is not None:
        return Labels((_named(table, reading.label_column),))
    if {"source", "answer", "label", "probability"} <= set(table.headings):
        return Labels(("answer",))  # everken's own JSON, whose `label` may be a rejected guess
    others = [heading for heading in table.headings if heading != content.column]
    usual = known.LABELS if table.is_list else known.PARQUET_LABELS + known.LABELS
    named = known.matching(others, usual)
    if content.is_text and named and named[0] not in table.class_names:
        named = known.matching(others, known.LABEL_NAMES) + named
    if named:
        twins = [c for c in named if known.plain(c) == known.plain(named[0])]
        if any(table.sample(twin) != table.sample(named[0]) for twin in twins):
            raise Doubt(_doubt(table, twins))
        return Labels((named[0],))
    left = [c for c in others if known.plain(c) not in (*known.NEVER_LABELS, "")]
    if not table.class_names and (classes := _class_columns(table, others, left)):
        return Labels(tuple(classes), guessed=bool(set(left) - set(classes)))
    for likely in (list(table.class_names), known.matching(others, known.OTHER_LABELS), left):
        if len(likely) > 1:
            raise Doubt(_doubt(table, likely))
        if likely:
            return Labels((likely[0],), guessed=likely is left)
    return Labels()


def _class_columns(table: Table, others: list[str], left: list[str]) -> list[str]:
    """The columns of 0 and 1, if there is one for each class. A class may be called `ticket`."""
    marks = {c: list(map(mark_of, table.sample(c))) for c in others if known.plain(c)}
    classes = [c for c, some in marks.items() if some.count(None) <= len(some) / 3]
    classes = [c for c in classes if c in left or (marks[c] and not known.matching([c], _COUNTERS))]
    ticks = sum(marks[column].count(True) for column in classes)
    if set(left) <= set(classes):
        return classes if len(classes) > 1 and ticks else []
    # Beside other columns, two of marks are more likely flags than classes.
    return classes if len(classes) > 2 and ticks == max(map(len, marks.values())) else []


def mark_of(cell: Any) -> bool | None:
    """Whether a cell in a class's own column says yes. None if it is no mark at all."""
    word = "" if cell is None else str(cell).strip().lower()
    try:
        return {0.0: False, 1.0: True}.get(float(word.replace(",", ".")))
    except ValueError:
        return {"": False, "false": False, "true": True}.get(word)


def no_labels(table: Table) -> Doubt:
    return Doubt(
        f"{table.name}: has no label column; {_choose(table, option('label_column'))}, "
        f"or give every example one with {option('label')}"
    )


def _doubt(table: Table, candidates: list[str]) -> str:
    return (
        f"{table.name}: the labels could be in {a_few(candidates)}; "
        f"{_choose(table, option('label_column'))}"
    )


def _named(table: Table, name: str) -> str:
    if name in table.headings:
        return name
    for heading in known.matching(table.headings, [known.plain(name)]):
        return heading
    raise EverkenError(f"{table.name}: has no column {name!r}; its columns are {_listed(table)}")


def _choose(table: Table, how: str) -> str:
    return f"choose among its columns {_listed(table)} with {how}"


def _listed(table: Table) -> str:
    return a_few([heading[:40] for heading in table.headings if heading.strip("'")], limit=20)
