"""Where examples come from: folders, zip files, lists, Parquet, .npz and memory."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from everken.errors import EverkenError
from everken.sources.items import Media, Part
from everken.sources.layouts import read_layout
from everken.sources.reading import Reading


def read_source(path: Path | str, reading: Reading | None = None) -> Iterator[Media]:
    """The photos of a folder, a zip file, a list, Parquet or a single file, not yet decoded."""

    def photo(part: Part) -> Media:
        if not isinstance(part, Media):
            raise EverkenError(f"{path}: holds texts or embeddings, where photos are needed")
        return part

    reading = reading or Reading()
    return map(photo, read_layout(Path(path), replace(reading, reads=reading.reads or "photos")))
