"""The inbox as a spreadsheet, with a person's labels told from the model's."""

import io
import re
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from everken.answers.columns import added_names, answer_cells, guarded
from everken.answers.writing import csv_writer
from everken.errors import Conflict, NotFound
from everken.pile.results import UNSURE, SortedItem
from everken.pile.sort import sort
from everken.serve.inbox import Inbox
from everken.serve.inbox_folder import Item
from everken.serve.inbox_tables import Cells

_ANSWER = ("label", "labelled_by", "guess", "probability", "group")


def spreadsheet(inbox: Inbox, table_id: str | None, separator: str) -> tuple[str, bytes]:
    """A file's name and bytes: one of the inbox's tables with the answers added, or every item.

    `separator` is for what did not come as CSV.
    """
    if inbox.status().encoding:
        raise Conflict("the inbox is still being encoded; try again when it is done")
    contents, answers = inbox.folder.contents(), _answers(inbox)
    rows: list[tuple[Any, Cells, dict[str, Any]]]
    if table_id is None:
        has_text = any(item.text for item in contents.items.values())
        name, titles, is_csv = "inbox.csv", [], False
        columns = ("source", *["text"] * has_text, *_ANSWER, "location", "error")
        names = dict(zip(columns, columns, strict=True))
        rows = [(_order(item), [], answers[id_]) for id_, item in contents.items.items()]
    elif table := inbox.folder.table(table_id):
        suffix = ".tsv" if table.separator == "\t" else ".csv"
        name, titles = f"{PurePath(table.name).stem}-labelled{suffix}", table.titles
        separator, is_csv = table.separator or separator, bool(table.separator)
        names = added_names([*_ANSWER, "error"], (title or "" for title in titles))
        rows = [(number, cells, {"error": why}) for number, cells, why in table.unusable]
        for id_, item in contents.items.items():
            rows += [(r.number, r.cells, answers[id_]) for r in item.rows if r.table == table_id]
    else:
        raise NotFound("the inbox no longer has that table")

    write = csv_writer(file := io.StringIO(), separator)

    def own(cells: Cells) -> list[Any]:
        """What was no CSV before could hold text that only now becomes a formula."""
        return cells if is_csv else list(map(guarded, cells))

    write([*own(titles), *names.values()])
    for _, cells, answer in sorted(rows, key=lambda row: row[0]):
        write([*own(cells), *(guarded(answer.get(column)) for column in names)])
    # Without the byte order mark, Excel takes the file for its local code page.
    return name, file.getvalue().encode("utf-8-sig", "backslashreplace")


def _answers(inbox: Inbox) -> dict[str, dict[str, Any]]:
    if not (items := inbox.folder.contents().items):
        raise Conflict("the inbox is empty")
    answers: dict[str, dict[str, Any]] = {
        id_: {"source": item.source, "text": item.text, "error": inbox.problem(id_)}
        for id_, item in items.items()
    }
    if (pile := inbox.rows(items)).digests:
        declined = inbox.declined()
        for item in sort(*inbox.model.beside(pile), pile).items:
            answers[item.id] = _answer(item, item.label in declined.get(item.id, ()))
    return answers


def _answer(item: SortedItem, is_declined: bool) -> dict[str, Any]:
    if item.taught:
        return answer_cells(item) | {"label": item.label, "labelled_by": "person"}
    if is_declined:
        item = replace(item, label=None, probability=None, group=item.group or UNSURE)
    return answer_cells(item) | {"labelled_by": item.answer and "model"}


def _order(item: Item) -> list[str | int]:
    """By name, with 2 before 10."""
    parts = re.split(r"([0-9]{1,18})", item.source)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
