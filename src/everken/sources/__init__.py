"""Where examples come from: folders, zip files, lists, Parquet, .npz and memory."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from everken.errors import EverkenError
from everken.sources.items import Media, Part, Vectors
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


def count_photos(
    paths: Iterable[Path], shots: int | None = None, reading: Reading | None = None
) -> int | None:
    """How many examples a progress bar should expect, where that is quick to tell."""
    labels: Counter[str | None] = Counter()
    reading = reading or Reading()
    try:
        for path in paths:
            if path.suffix.lower() == ".npz":
                return None
            for part in read_layout(path, reading, say=lambda note: None):
                if isinstance(part, Vectors) or (isinstance(part, Media) and not part.is_file):
                    return None
                labels[part.label] += 1
    except EverkenError:  # the real reading will say why
        return None
    return sum(min(n, shots) if shots and label else n for label, n in labels.items())
