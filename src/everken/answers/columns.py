"""The columns that an answer adds to a table.

`label` is blank wherever the model does not stand behind it, so that `learn` takes no rejected
guess. `guess` always has the best class.
"""

import json
import re
from collections.abc import Iterable
from itertools import count
from typing import Any

from everken.errors import printable
from everken.results import Prediction
from everken.sources.locations import text_location

_NEAREST = 3
# Where semicolons separate cells, what follows one starts a cell too.
_FORMULA = re.compile(r"""(?:^|;)(?=[ "']*[=+\-@])""")
_NUMBER = re.compile(r"[-+][0-9.,]+")
# Every name that an answer may bring, in any format.
_NAMES = re.compile(
    r"source|answer|guess|top|unknown|unsure|familiarity|prediction_set|window|group|error"
    r"|labelled_by|(label|probability|nearest|nearest_label)(_\d+)?"
)


def answer_cells(result: Any) -> dict[str, Any]:
    """Of a Prediction or a SortedItem."""
    if not isinstance(result, Prediction):
        chance = None if result.probability is None else round(result.probability, 4)
        cells = {"label": result.answer, "guess": result.label, "probability": chance}
        return pile_cells(result, cells | {"group": result.group}) | {"error": None}
    row: dict[str, Any] = {
        "source": result.source,
        "label": result.answer,
        "probability": None if result.error else result.probability,
        "unknown": None if result.error else result.unknown,
        "familiarity": result.familiarity,
    }
    for place, candidate in enumerate(result.top[1:], 2):
        row[f"label_{place}"], row[f"probability_{place}"] = candidate.label, candidate.probability
    if result.text is not None:
        row["text"] = result.text
    if result.prediction_set is not None:
        row["prediction_set"] = json.dumps(result.prediction_set, ensure_ascii=False)
    if result.nearest is not None:
        for place, one in enumerate(result.nearest + [None] * (_NEAREST - len(result.nearest)), 1):
            row[f"nearest_{place}"], row[f"nearest_label_{place}"] = (
                one and one.source,
                one and one.label,
            )
        row["window"] = result.window and json.dumps(result.window)
    row["guess"] = result.label or None
    if result.unsure is not None:
        row["unsure"] = result.unsure
    row["error"] = result.error
    return row


def pile_cells(item: Any, cells: dict[str, Any]) -> dict[str, Any]:
    """Between what the item is, and where `learn` finds it again."""
    if item.text is None:
        return {"source": item.source, **cells, "location": item.location}
    return {"source": item.source, "text": item.text, **cells, "location": text_location(item.text)}


def added_names(cells: Iterable[str], headings: Iterable[str]) -> dict[str, str]:
    """What each of an answer's cells is called beside a table's own columns.

    If any name could be taken, all get a prefix, so that nobody mistakes one for the table's.
    """
    own, cells = {heading.strip().lower() for heading in headings}, list(cells)

    def is_free(prefix: str) -> bool:
        return not any(h.startswith(prefix) and _NAMES.fullmatch(h[len(prefix) :]) for h in own)

    prefixes = ("" if n == 0 else "everken_" if n == 1 else f"everken{n}_" for n in count())
    prefix = next(filter(is_free, prefixes))
    # The table has its texts already, and a second copy would outlive their redaction.
    copies = ("text", "location") if "text" in cells or f"{prefix}location" in own else ()
    return {name: prefix + name for name in cells if name not in copies}


def kind_of(name: str) -> type:
    """Of the cells in one of an answer's columns."""
    if name.startswith(("probability", "familiarity")):
        return float
    return bool if name in ("unknown", "unsure") else str


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if not isinstance(cell, str):
        return cell
    # One that has such an apostrophe already gets another, so that reading can take one off.
    return _FORMULA.sub(lambda start: f"{start[0]}'", printable(cell))


def guarded(cell: Any) -> Any:
    """The same at a text's start alone, for a file whose separator is known to suit its reader."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and cell[0] != ";"
    return f"'{cell}" if is_formula and not _NUMBER.fullmatch(cell) else cell
