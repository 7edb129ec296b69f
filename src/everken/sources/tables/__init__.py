"""Files of rows. Each format has a small reader that gives a `Table`; the rest is shared."""

from everken.errors import EverkenError, TooLarge, require_extra
from everken.sources.folders import suffix_of
from everken.sources.reading import Reading
from everken.sources.tables.delimited import delimited_table
from everken.sources.tables.json_files import json_table
from everken.sources.tables.lines import lines_table
from everken.sources.tables.table import Table
from everken.sources.trees import Tree

LIST_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".txt", ".parquet")
MAX_LIST_BYTES = 256 * 2**20


def open_table(tree: Tree, name: str, reading: Reading) -> Table:
    suffix, path = suffix_of(name), tree.path(name)
    if suffix == ".parquet":
        require_extra(f"{path}: reading Parquet", "parquet")
        from everken.sources.tables.parquet import parquet_table

        return parquet_table(tree, name)
    text = read_text(tree, name)
    if suffix in (".csv", ".tsv"):
        return delimited_table(path, text, reading)
    if suffix == ".txt":
        return lines_table(path, text, reading)
    return json_table(path, text)


def read_text(tree: Tree, name: str) -> str:
    """The file as text, with plain newlines."""
    data, path = tree.read(name), tree.path(name)
    if len(data) > MAX_LIST_BYTES:
        raise TooLarge(f"{path}: larger than the limit of 256 MiB for a list; divide it")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        form = "CSV UTF-8" if suffix_of(name) == ".csv" else "UTF-8"
        raise EverkenError(f"{path}: not UTF-8 text at line {line}; save it as '{form}'") from error
    if "\0" in text:
        raise EverkenError(f"{path}: not UTF-8 text, since it holds zero bytes")
    return text.replace("\r\n", "\n").replace("\r", "\n")
