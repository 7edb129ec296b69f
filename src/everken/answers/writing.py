"""Writing answers as they come, beside the cells of the table that they are for."""

import base64
import csv
import io
import json
import math
import os
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

from everken.answers.columns import added_names, answer_cells, inert
from everken.answers.order import Answer, Stopper
from everken.errors import CONTROLS, Conflict, EverkenError, counted, option, require_extra, warn
from everken.files import replacing
from everken.results import Prediction
from everken.sources.tables.table import Row, Table

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")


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
            own = iter(table.rows(table.headings) if table else ())
            for result, place in answers:
                row: Row = {}
                for number, row in own:
                    if place and number == place.number:
                        break
                    if not row:
                        yield row, None
                if table and table.photo_columns and result.text is None:
                    row = row | dict.fromkeys(table.photo_columns, result.source)
                yield row, result

    def finish(self, kept_in: object = None) -> None:
        """Raise whatever ended the answers early."""
        if (error := self._stopper.error) and kept_in:
            raise type(error)(
                f"{error}; {kept_in} has only the {counted(self.count, 'row')} before"
            )
        self._stopper.raise_any()


def check_destination(out: Path, overwrite: bool = False, inputs: Iterable[Any] = ()) -> None:
    if out.suffix.lower() not in SUFFIXES or not out.parent.is_dir() or out.is_dir():
        raise EverkenError(
            f"{out}: must end in .csv, .tsv, .jsonl or .parquet, in a folder that exists"
        )
    if out.suffix.lower() == ".parquet":
        require_extra(f"{out}: writing Parquet", "parquet")
    if out.exists() and any(os.path.exists(one) and out.samefile(one) for one in inputs):
        raise Conflict(f"{out}: is being read, so it cannot be the output; name a new file")
    if os.path.lexists(out) and not overwrite:
        raise Conflict(f"{out}: already exists; name a new file, or use {option('overwrite')}")


def write_file(sheet: Sheet, out: Path, model: Path | None = None) -> None:
    """In the format of its suffix, and no more readable than the file `model`. If reading stops
    at a fault, the rows before it are written, and then that is raised."""
    suffix = out.suffix.lower()
    with replacing(out, like=model) as file:
        if suffix == ".parquet":
            from everken.answers.parquet import write_parquet

            write_parquet(sheet, file)
        else:
            # The byte-order mark tells Excel that the file is UTF-8.
            is_marked = suffix == ".csv" and (sheet.table is None or sheet.table.is_from_excel)
            encoding = "utf-8-sig" if is_marked else "utf-8"
            text = io.TextIOWrapper(file, encoding, "backslashreplace", newline="")
            if suffix in (".csv", ".tsv"):
                write_csv(sheet, text, "\t" if suffix == ".tsv" else None)
            else:
                write_json_lines(sheet, text)
            text.detach()
    sheet.finish(kept_in=out)


def write_csv(sheet: Sheet, file: TextIO, separator: str | None = None) -> None:
    """Only the added cells are guarded against formulas. The table's own stay as they were."""
    names, table, is_terminal = sheet.names(), sheet.table, file.isatty()

    def write(line: str) -> None:
        file.write((escaped(line[:-2]) if is_terminal else line[:-2]) + "\n")

    separator = separator or (";" if table and table.separator == ";" else ",")
    # The csv module quotes a cell for a line break only if that is part of its own line ending.
    writer = csv.writer(SimpleNamespace(write=write), delimiter=separator, lineterminator="\r\n")
    writer.writerow([*map(cell_text, (table and table.titles) or sheet.headings), *names.values()])
    for row, result in sheet.rows():
        if result is None:
            writer.writerow([])
            continue
        own, added = map(row.get, sheet.headings), map(answer_cells(result).get, names)
        writer.writerow([*map(cell_text, own), *map(inert, added)])


def write_json_lines(sheet: Sheet, file: TextIO) -> None:
    cells = Prediction.to_dict if isinstance(sheet.usable, Prediction) else answer_cells
    prefix = (names := sheet.names())["label"].removesuffix("label")
    left_out = {"text", "location"} - set(names) if sheet.table else ()
    for row, result in sheet.rows():
        if result is not None:
            added = {prefix + k: cell for k, cell in cells(result).items() if k not in left_out}
            file.write(escaped(json.dumps(_plain(row) | added, ensure_ascii=False)) + "\n")


def escaped(text: str) -> str:
    """With JSON's escapes for all that a terminal would obey. JSON itself has only some."""
    return CONTROLS.sub(lambda c: c[0] if c[0] == "\n" else f"\\u{ord(c[0]):04x}", text)


def cell_text(cell: Any) -> str | None:
    """A cell of any format as text."""
    if isinstance(cell := _plain(cell), str | None):
        return cell
    return json.dumps(cell, ensure_ascii=False)


def _plain(cell: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(cell, str | int | None):
        return cell
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None if math.isnan(cell) else str(cell)
    if isinstance(cell, dict):
        return {str(key): _plain(one) for key, one in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    if isinstance(cell, bytes):
        return base64.b64encode(cell).decode()
    return _plain(cell.tolist()) if hasattr(cell, "tolist") else str(cell)
