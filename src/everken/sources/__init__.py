"""Where examples come from: folders, files, lists, Parquet, .npz and memory."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from everken.errors import EverkenError
from everken.sources.folders import photo_item, read_folder
from everken.sources.items import Photo
from everken.sources.lists import read_csv


def read_source(path: Path | str) -> Iterator[Photo]:
    """The photos of a folder, a CSV, a Parquet file or a single file, not yet decoded."""
    path = Path(path)
    if not path.exists():
        raise EverkenError(f"{path}: no such file or folder")
    if path.is_dir():
        return read_folder(path)
    if path.suffix.lower() in (".csv", ".tsv"):
        return read_csv(path)
    if path.suffix.lower() == ".parquet":
        from everken.sources.parquet import read_parquet

        return read_parquet(path)
    return iter([photo_item(path)])


def count_photos(paths: Iterable[Path], shots: int | None = None) -> int | None:
    """How many photos a progress bar should expect, where that is quick to tell."""
    paths = list(paths)
    if any(path.suffix.lower() in (".npz", ".parquet") for path in paths):
        return None
    labels = Counter(item.label for path in paths for item in read_source(path))
    return sum(min(n, shots) if shots and label else n for label, n in labels.items())
