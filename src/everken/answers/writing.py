"""Writing answers as they come."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

from everken.answers.columns import answer_cells, inert
from everken.answers.sheet import Sheet, cell_text, json_value
from everken.errors import CONTROLS, Conflict, EverkenError, option, require_extra
from everken.files import replacing
from everken.results import Prediction

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
# LibreOffice splits at all three separators unless it is told otherwise.
_QUOTED_FOR = ",;\t\r\n"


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


def csv_writer(file: TextIO, separator: str) -> Callable[[Iterable[Any]], None]:
    """What writes a row. Where semicolons separate cells, 0.987 would be read as 987."""
    is_terminal = file.isatty()

    def write(line: str) -> None:
        line = line.removesuffix(_QUOTED_FOR)
        file.write((escaped(line) if is_terminal else line) + "\n")

    def localised(cell: Any) -> Any:
        return str(cell).replace(".", ",") if separator == ";" and isinstance(cell, float) else cell

    # The csv module quotes a cell for its separator, and for what is part of its line ending.
    writer = csv.writer(
        SimpleNamespace(write=write), delimiter=separator, lineterminator=_QUOTED_FOR
    )
    return lambda row: writer.writerow(map(localised, row))


def write_csv(sheet: Sheet, file: TextIO, separator: str | None = None) -> None:
    """Only the added cells are guarded against formulas. The table's own stay as they were."""
    names, table = sheet.names(), sheet.table
    write = csv_writer(file, separator or (";" if table and table.separator == ";" else ","))
    write([*map(cell_text, (table and table.titles) or sheet.headings), *names.values()])
    for row, result in sheet.rows():
        if result is None:
            write([])
            continue
        own, added = map(row.get, sheet.headings), map(answer_cells(result).get, names)
        write([*map(cell_text, own), *map(inert, added)])


def write_json_lines(sheet: Sheet, file: TextIO) -> None:
    cells = Prediction.to_dict if isinstance(sheet.usable, Prediction) else answer_cells
    prefix = (names := sheet.names())["label"].removesuffix("label")
    left_out = {"text", "location"} - set(names) if sheet.table else ()
    for row, result in sheet.rows():
        if result is not None:
            added = {prefix + k: cell for k, cell in cells(result).items() if k not in left_out}
            file.write(escaped(json.dumps(json_value(row) | added, ensure_ascii=False)) + "\n")


def escaped(text: str) -> str:
    """With JSON's escapes for all that a terminal would obey. JSON itself has only some."""
    return CONTROLS.sub(lambda c: c[0] if c[0] == "\n" else f"\\u{ord(c[0]):04x}", text)
