"""Suggestions as CSV, safe to open in a spreadsheet and fit for `learn`."""

import csv
from collections.abc import Sequence
from typing import TextIO

from everken.answers.columns import inert, pile_cells
from everken.pile.results import Suggestion


def write_suggestions(suggestions: Sequence[Suggestion], file: TextIO) -> None:
    """`label` is left blank for a person to fill in, so that no guess is taught by accident."""
    rows = [
        pile_cells(one, {"label": None, "guess": one.label, "stands_for": one.stands_for})
        for one in suggestions
    ]
    text = ["text"] * any("text" in row for row in rows)
    headings = ["source", *text, "label", "guess", "stands_for", "location"]
    cells = (map(inert, map(row.get, headings)) for row in rows)
    csv.writer(file, lineterminator="\n").writerows([headings, *cells])
