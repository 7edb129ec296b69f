"""Files of rows. Each format has a small reader that gives a `Table`; the rest is shared."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial

from everken.errors import EverkenError, require_extra
from everken.sources.folders import suffix_of
from everken.sources.reading import Reading
from everken.sources.tables.delimited import delimited_table, known_top, records_in
from everken.sources.tables.json_files import json_table
from everken.sources.tables.lines import lines_table
from everken.sources.tables.table import Table
from everken.sources.tables.workbooks import workbook_table
from everken.sources.trees import Tree

LIST_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".txt", ".parquet", ".xlsx")
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def open_table(tree: Tree, name: str, reading: Reading) -> Table:
    suffix, path, lines = suffix_of(name), tree.path(name), partial(text_lines, tree, name)
    if suffix == ".parquet":
        require_extra(f"{path}: reading Parquet", "parquet")
        from everken.sources.tables.parquet import parquet_table

        return parquet_table(tree, name)
    if suffix == ".xlsx":
        return workbook_table(tree, name, reading)
    if suffix not in (".csv", ".tsv", ".txt"):
        return json_table(path, lines)
    if suffix == ".txt" and not known_top(records_in(path, lines), reading):
        return lines_table(path, lines, reading)
    table = delimited_table(path, records_in(path, lines), reading)
    with tree.open(name) as file:
        table.is_from_excel = file.read(3).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE))
    return table


def text_lines(tree: Tree, name: str) -> Iterator[str]:
    """The file's lines, each with its ending. Of a pasted list, those inside its Markdown fence."""
    with tree.open(name) as file:
        is_wide = (head := file.read(100))[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        file.seek(0)
        how = ("utf-16", "replace") if is_wide else ("utf-8-sig", "surrogateescape")
        text = io.TextIOWrapper(file, *how, newline="")
        lines: Iterator[str] = text
        if re.match(rb"(\xef\xbb\xbf)?\s*```[\w-]*[ \t]*[\r\n]", head):
            lines = io.StringIO(re.sub(r"(?s)```[^\r\n]*(.*)```.*", r"\1", text.read()), newline="")
        for number, line in enumerate(lines, 1):
            if _NOT_TEXT.search(line):
                form = "CSV UTF-8" if suffix_of(name) == ".csv" else "UTF-8"
                problem = f"not UTF-8 text at line {number}; save it as '{form}'"
                raise EverkenError(f"{tree.path(name)}: {problem}")
            # DOS tools append an end-of-file mark.
            yield line if line.endswith(("\n", "\r")) else line.rstrip("\x1a") + "\n"
