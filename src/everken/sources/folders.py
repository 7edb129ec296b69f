"""Which files of a folder are photos."""

import os
from functools import partial
from pathlib import Path

from everken.sources.items import Media, read_file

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


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def is_photo(name: str) -> bool:
    return suffix_of(name) in PHOTO_SUFFIXES


def photo_item(path: Path, label: str | None = None) -> Media:
    location = os.path.abspath(path)
    return Media(str(path), label, partial(read_file, path), is_file=True, location=location)
