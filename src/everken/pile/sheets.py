"""Suggestions and sorted piles as CSV, safe to open in a spreadsheet and fit for `learn`."""

import csv
from collections.abc import Sequence
from typing import Any, TextIO

from everken.errors import printable
from everken.pile.results import PileItem, Sorting, Suggestion


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if not isinstance(cell, str):
        return cell
    # Where semicolons separate cells, what follows one starts a cell too.
    # One that has such an apostrophe already gets another, so that reading can take one off.
    pieces = printable(cell).split(";")
    return ";".join(f"'{p}" if p.lstrip(" \"'").startswith(tuple("=+-@")) else p for p in pieces)


def write_suggestions(suggestions: Sequence[Suggestion], file: TextIO) -> None:
    """`label` is left blank for a person to fill in, so that no guess is taught by accident."""
    cells = [[None, one.label, one.stands_for] for one in suggestions]
    _write(file, suggestions, ["label", "guess", "stands_for"], cells)


def write_sorted(sorting: Sorting, file: TextIO) -> None:
    """`label` is blank for an item that was set aside, and `guess` is always filled."""
    cells = [[one.answer, one.label, _rounded(one.probability), one.group] for one in sorting.items]
    _write(file, sorting.items, ["label", "guess", "probability", "group"], cells)


def _rounded(probability: float | None) -> float | None:
    return None if probability is None else round(probability, 4)


def _write(
    file: TextIO, items: Sequence[PileItem], headings: list[str], cells: Sequence[Sequence[Any]]
) -> None:
    # The command imports `inert` as it starts, and must not wait for the readers.
    from everken.sources.locations import text_location

    has_texts = any(item.text is not None for item in items)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["source", *(["text"] if has_texts else []), *headings, "location"])
    for item, middle in zip(items, cells, strict=True):
        location = item.location if item.text is None else text_location(item.text)
        row = [item.source, *([item.text] if has_texts else []), *middle, location]
        writer.writerow(map(inert, row))
