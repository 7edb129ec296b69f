"""Which columns of a table hold the examples, and which their labels."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from everken.errors import EverkenError, option
from everken.sources.folders import is_photo
from everken.sources.labels import a_few
from everken.sources.reading import Reading
from everken.sources.tables import headings as known
from everken.sources.tables.table import Table
from everken.sources.vectors import is_vector

_COUNTERS = (*known.IDS, "index", "idx", "unnamed0", "annotator", "annotationid", "agreement")


class NoExamples(EverkenError):
    """The table is about something else."""


class Doubt(EverkenError):
    """An option must say where the table's labels are."""


class Content(NamedTuple):
    kind: Literal["path", "text", "vector"]
    columns: Sequence[str]
    """One, unless several texts are joined."""


class Labels(NamedTuple):
    """One column of labels, or several with a mark for each class. None at all is `columns=()`."""

    columns: tuple[str, ...] = ()
    guessed: bool = False
    """No usual heading said so, and other columns might have been meant."""


def content_columns(table: Table, reading: Reading, are_files: Callable[[str], bool]) -> Content:
    """`are_files` tells whether a column of ids names files that are there."""
    if reading.text_columns:
        return Content("text", [_named(table, name) for name in reading.text_columns])
    if reading.path_column is not None:
        return Content("path", [_named(table, reading.path_column)])
    for kind in ("text", "path"):
        if columns := _remembered(table, reading, kind):
            return Content(kind, columns)
    texts, paths = _text_columns(table, reading), known.matching(table.headings, known.PATHS)
    if reading.reads == "vectors" or not (texts or paths or table.photo_columns):
        for column in known.matching(table.headings, known.VECTORS):
            if _shows(table, column, is_vector):
                return Content("vector", [column])
    if reading.reads != "text" or not texts:
        showing = [c for c in (*paths, *table.headings) if _shows(table, c, _is_photo_cell)]
        # Beside a column of text, a `source` that names no photo is only a remark.
        for column in table.photo_columns + showing + paths * (not texts):
            return Content("path", [column])
    if reading.reads != "text" and not known.matching(texts, known.TEXTS):
        for column in paths + known.matching(table.headings, known.IDS):
            if (reading.reads and not texts) or are_files(column):
                return Content("path", [column])
    if len(texts) == 1 or (texts and known.plain(texts[0]) == "text"):
        free = (c for c in table.headings if c not in (texts[0], reading.label_column))
        return Content("text", known.matching(free, known.SUBJECTS)[:1] + texts[:1])
    options = [option("path_column")] * (reading.reads != "text" and not texts)
    options += [option("text_column")] * (reading.reads != "photos" or bool(texts))
    problem = "several columns of text;" if texts else "no column of examples;"
    if table.titles and not texts:
        problem += " add a heading row such as text,label if the first row is an example, or"
    raise NoExamples(f"{table.name}: found {problem} {_choose(table, ' or '.join(options))}")


def _remembered(table: Table, reading: Reading, kind: str) -> list[str]:
    """The model's own columns of this kind, if the table has them all."""
    names = reading.remembered().get(kind, [])
    found = [known.matching(table.headings, [known.plain(name)]) for name in names]
    pairs = zip(names, found, strict=True)
    return [name if name in some else some[0] for name, some in pairs] if all(found) else []


def _text_columns(table: Table, reading: Reading) -> list[str]:
    free = [c for c in table.headings if c != reading.label_column]
    if reading.reads == "photos" and known.matching(free, known.PATHS):
        return []
    return known.matching(free, known.TEXTS + known.BODIES)


def _shows(table: Table, column: str, test: Callable[[Any], bool]) -> bool:
    cells = table.sample(column)
    return sum(map(test, cells)) > len(cells) / 2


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
    others = [c for c in table.headings if c not in content.columns]
    others = others if table.questions is None else table.questions
    own = [c for c in _remembered(table, reading, "label") if c in others]
    named = known.matching(others, known.PARQUET_LABELS * (not table.is_list) + known.LABELS)
    rivals = known.matching(others, known.LABELS + known.OTHER_LABELS + known.RIVALS)
    if "" in table.answers:  # everken's `label` stands beside any that the table had before
        return _only(table, named + own + rivals)
    if own:
        return Labels(tuple(own))
    if content.kind == "text" and named and named[0] not in table.class_names:
        named = known.matching(others, known.LABEL_NAMES) + named
    if named and known.plain(named[0]) in ("label", "labels", "finelabel", *known.LABEL_NAMES):
        return _only(table, known.matching(others, [known.plain(named[0])]))
    left = [c for c in others if known.plain(c) not in (*known.NEVER_LABELS, "")]
    if not named and not table.class_names and (classes := _class_columns(table, others, left)):
        return Labels(tuple(classes), guessed=bool(set(left) - set(classes)))
    if likely := named + list(table.class_names) + known.matching(others, known.OTHER_LABELS):
        return _only(table, likely + rivals)
    return _only(table, left)._replace(guessed=table.questions is None) if left else Labels()


def _only(table: Table, candidates: list[str]) -> Labels:
    """The first, provided that the others only repeat it."""
    if len({(known.plain(one), repr(table.sample(one))) for one in candidates}) > 1:
        raise Doubt(
            f"{table.name}: the labels could be in {a_few(dict.fromkeys(candidates))}; "
            f"{_choose(table, option('label_column'))}"
        )
    return Labels(tuple(candidates[:1]))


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
