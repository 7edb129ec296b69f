"""Parquet, with the class names that the Hugging Face Hub keeps in a file's metadata."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from everken.errors import BadExample, EverkenError, cause
from everken.sources.archives import archive_around
from everken.sources.tables.table import Row, Table
from everken.sources.trees import Tree, tree_of


@contextmanager
def _opened(tree: Tree, name: str) -> Iterator[pq.ParquetFile]:
    try:
        with tree.open(name) as file:
            yield pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    except (pa.ArrowException, OSError, ValueError, AttributeError) as error:
        path = tree.path(name)
        raise EverkenError(f"{path}: not a readable Parquet file ({cause(error)})") from error


def parquet_table(tree: Tree, name: str) -> Table:
    with _opened(tree, name) as file:
        schema = file.schema_arrow
        about = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
        features = about.get("info", {}).get("features", {})
        names = {column: _class_names(feature) for column, feature in features.items()}

    photos, folders = _photo_columns(schema), _partitions(tree.path(name))
    folders = {column: value for column, value in folders.items() if column not in schema.names}

    def batches(columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        with _opened(tree, name) as file:
            for batch in file.iter_batches(32 if photos else 1024, None, columns, False):
                for column, value in folders.items():
                    batch = batch.append_column(column, pa.array([value] * len(batch), pa.string()))
                yield batch

    def rows(columns: Sequence[str]) -> Iterator[tuple[int, Row]]:
        read = batches([column for column in columns if column not in folders])
        cells = (
            row for one in read for row in zip(*(_cells(one[c]) for c in columns), strict=True)
        )
        return enumerate(dict(zip(columns, row, strict=True)) for row in cells)

    return Table(
        tree.path(name),
        "Parquet",
        [*schema.names, *folders],
        rows,
        by_line=False,
        is_list=False,
        class_names={c: found for c, found in names.items() if found and c in schema.names},
        photo_columns=photos,
        marks_gaps=True,
        location=tree.location(name),
        batches=batches,
    )


def _partitions(path: str) -> dict[str, str | None]:
    """The columns that Spark and others keep in the folders' names, as in `label=billing/`."""
    pairs = re.findall(r"([^/=]+)=([^/]*)/(?=(?:[^/=]+=[^/]*/)*[^/]*$)", Path(path).as_posix())
    return {key: None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for key, v in pairs}


def _cells(column: pa.Array) -> Any:
    """An embedding as an array, which is many times quicker than a list of floats."""
    if getattr(column.type, "value_type", None) in (pa.float32(), pa.float64()):
        return column.to_numpy(zero_copy_only=False)
    return column.to_pylist()


def _class_names(feature: Any) -> list[str] | None:
    """Of a ClassLabel, or of a list of them."""
    if isinstance(feature, list):
        return _class_names(feature[0]) if feature else None
    if not isinstance(feature, dict):
        return None
    names = feature.get("names")
    return names if isinstance(names, list) else _class_names(feature.get("feature"))


def _photo_columns(schema: pa.Schema) -> list[str]:
    """The Hub's records of {bytes, path} first, then plain bytes."""
    records = [f.name for f in schema if pa.types.is_struct(f.type) and "bytes" in f.type.names]
    return records + [f.name for f in schema if f.type in (pa.binary(), pa.large_binary())]


def read_photo(path: str, number: int, column: str | None) -> bytes:
    """The photo in one row. Its row group is kept, as its neighbours are likely to be next."""
    status = os.stat(archive_around(Path(path)) or path)
    version, row = (os.path.abspath(path), status.st_mtime_ns, status.st_size), number
    for group, size in enumerate(_group_sizes(version)):
        if row < size:
            cell = _group_column(version, group, column)[row].as_py()
            data = cell.get("bytes") if isinstance(cell, dict) else cell
            if isinstance(data, bytes) and data:
                return data
            if isinstance(cell, dict) and cell.get("path"):
                tree, name = _file(path)
                return tree.read(os.path.join(os.path.dirname(name), cell["path"]))
            break
        row -= size
    raise BadExample(f"{path}[{number}]: the row holds no image")


def _file(path: str) -> tuple[Tree, str]:
    tree, name = tree_of(Path(path))
    return tree, name or ""


@lru_cache(maxsize=16)
def _group_sizes(version: tuple[str, int, int]) -> list[int]:
    with _opened(*_file(version[0])) as file:
        return [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]


@lru_cache(maxsize=2)
def _group_column(version: tuple[str, int, int], group: int, column: str | None) -> pa.ChunkedArray:
    with _opened(*_file(version[0])) as file:
        columns = [column] if column else _photo_columns(file.schema_arrow)[:1]
        if not columns or columns[0] not in file.schema_arrow.names:
            raise BadExample(f"{version[0]}: has no such column of photos")
        return file.read_row_group(group, columns, use_threads=False).column(0)
