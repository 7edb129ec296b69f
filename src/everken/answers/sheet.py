"""Answers beside the cells of the table that they are for."""

import base64
import json
import math
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

from everken.answers.columns import added_names, answer_cells
from everken.answers.order import Answer, Stopper
from everken.errors import EverkenError, counted, warn
from everken.sources.tables.headings import VECTORS, matching
from everken.sources.tables.table import Row, Table


class Sheet:
    """Answers that are about to be written. With `whole`, their table comes back with them."""

    def __init__(self, answers: Iterable[Answer], whole: bool = True) -> None:
        self._stopper, self.count = Stopper(), 0
        answers, first = self._stopper.guard(answers), []
        for answer in answers:  # only one that was read shows which columns there are
            first.append(answer)
            if not getattr(answer.result, "error", None):
                break
        if not first:
            self._stopper.raise_any()
            raise EverkenError("there are no usable examples to answer")
        self._answers, self.usable = chain(first, answers), first[-1].result
        self.table: Table | None = first[0].place.table if whole and first[0].place else None
        self.headings = self.table.headings if self.table else []

    def names(self) -> dict[str, str]:
        """Each of an answer's columns, with what it is called here."""
        names = list(answer_cells(self.usable))
        if self.table is None:
            return dict(zip(names, names, strict=True))
        added = added_names(names, self.headings)
        if added["label"] != "label":
            warn(
                f"{self.table.name}: has such columns already, so the answer is {added['label']!r}"
            )
        return added

    def by_table(self) -> Iterator[tuple[Table | None, Iterator[Answer]]]:
        def table_id(answer: Answer) -> int | None:
            self.count += 1
            return id(answer.place.table) if self.table and answer.place else None

        for _, group in groupby(self._answers, table_id):
            first = next(group)
            table = first.place.table if self.table and first.place else None
            if (table.headings if table else []) != self.headings:
                problem = "has other columns than the rows before it; name one table at a time"
                self._stopper.error = EverkenError(f"{first.result.source}: {problem}")
                self.count -= 1
                return
            yield table, chain([first], group)  # noqa: B031

    def rows(self) -> Iterator[tuple[Row, Any]]:
        """The table's own cells and their result, which is None for an empty line."""
        for table, answers in self.by_table():
            # Photos would drown a file of text, and `learn` finds them by their source.
            is_other = self.usable.text is not None or matching(self.headings, VECTORS)
            photos = table.photo_columns if table and not is_other else []
            own = iter(table.rows(table.headings) if table else ())
            for result, place in answers:
                row: Row = {}
                for number, row in own:
                    if place and number == place.number:
                        break
                    if not row:
                        yield row, None
                yield row | dict.fromkeys(photos, result.source), result

    def finish(self, kept_in: object = None) -> None:
        """Raise whatever ended the answers early."""
        if (error := self._stopper.error) and kept_in:
            raise type(error)(
                f"{error}; {kept_in} has only the {counted(self.count, 'row')} before"
            )
        self._stopper.raise_any()


def cell_text(cell: Any) -> str | None:
    """A cell of any format as text."""
    if isinstance(cell := json_value(cell), str | None):
        return cell
    return json.dumps(cell, ensure_ascii=False)


def json_value(cell: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(cell, str | int | None):
        return cell
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None if math.isnan(cell) else str(cell)
    if isinstance(cell, dict):
        return {str(key): json_value(one) for key, one in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(json_value, cell))
    if isinstance(cell, bytes):
        return base64.b64encode(cell).decode()
    return json_value(cell.tolist()) if hasattr(cell, "tolist") else str(cell)
