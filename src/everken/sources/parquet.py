"""Parquet in the Hugging Face Hub's layout: an image column of {bytes, path}, and a label."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from everken.errors import BadExample, EverkenError, cause
from everken.sources.items import Photo, read_file

_LABEL_COLUMNS = ("label", "labels", "fine_label", "class")


def read_parquet(path: Path) -> Iterator[Photo]:
    try:
        yield from _items(path)
    except (pa.ArrowException, OSError, ValueError, AttributeError) as error:
        raise EverkenError(f"{path}: not a readable Parquet file ({cause(error)})") from error


def _items(path: Path) -> Iterator[Photo]:
    file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
    schema = file.schema_arrow
    images = [f.name for f in schema if pa.types.is_struct(f.type) and "bytes" in f.type.names]
    if not images:
        raise EverkenError(f"{path}: no image column of {{bytes, path}} among {schema.names}")
    labels = [name for name in _LABEL_COLUMNS if name in schema.names][:1]
    about = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    features = about.get("info", {}).get("features", {})
    names = features.get(labels[0], {}).get("names") if labels else None
    batches = file.iter_batches(batch_size=32, columns=images[:1] + labels, use_threads=False)
    for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
        label = row[labels[0]] if labels else None
        if names and isinstance(label, int):
            # The Hub writes −1 for an unlabelled row.
            label = names[label] if 0 <= label < len(names) else None
        source = f"{path}[{number}]"
        load = partial(_load, row[images[0]] or {}, path.parent, source)
        label = None if label is None else str(label)
        yield Photo(source, label, load, location=f"{path.absolute()}[{number}]")


def _load(image: dict[str, Any], folder: Path, source: str) -> bytes:
    if image.get("bytes"):
        return image["bytes"]
    if image.get("path"):
        return read_file(folder / image["path"])
    raise BadExample(f"{source}: the row holds no image")
