"""Class folders: a photo's label is its folder's path below the one that was named."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from everken.errors import EverkenError, cause
from everken.sources.items import Photo, read_file

PHOTO_SUFFIXES = frozenset(
    f".{suffix}"
    for group in (
        ("jpg", "jpeg", "jpe", "jfif", "mpo", "jp2", "png", "apng", "webp", "gif", "bmp"),
        ("tif", "tiff", "avif", "heic", "heif", "hif", "pbm", "pgm", "ppm"),
    )
    for suffix in group
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def is_clutter(name: str) -> bool:
    """A hidden file or folder, or one that an operating system left."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def photo_item(path: Path, label: str | None = None, guessed: bool = False) -> Photo:
    load, location = partial(read_file, path), os.path.abspath(path)
    return Photo(str(path), label, load, guessed, is_file=True, location=location)


def read_folder(root: Path) -> Iterator[Photo]:
    """Photos in name order. A folder with no class folders is itself one class."""
    loose: list[Path] = []
    has_classes = False
    for path in _photos(root, frozenset()):
        if path.parent == root:
            loose.append(path)
        else:
            has_classes = True
            yield photo_item(path, path.parent.relative_to(root).as_posix())
    if not (loose or has_classes):
        raise EverkenError(f"{root}: the folder holds no photos")
    name = None if has_classes else Path(os.path.abspath(root)).name
    for path in loose:
        yield photo_item(path, name, guessed=True)


def _photos(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # a link back up the tree
        return
    try:
        entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(folder))
    except OSError as error:
        raise EverkenError(f"{folder}: {cause(error)}") from error
    for name, is_folder in entries:
        if is_clutter(name):
            continue
        if is_folder:
            yield from _photos(folder / name, above | {real})
        elif os.path.splitext(name)[1].lower() in PHOTO_SUFFIXES:
            yield folder / name
