"""Small JPEGs for the page, made from whatever formats everken reads."""

import io
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image

from everken.errors import BadExample, TooLarge
from everken.maths.cores import thread_count
from everken.serve import limits
from everken.sources.images import decode, open_photo, thumbnail
from everken.sources.items import digest_of
from everken.sources.locations import container_of, read_location

THUMBNAIL_SIDE, PREVIEW_SIDE = 128, 640

decoding = threading.Semaphore(min(4, thread_count()))
"""A decoded photo can take 250 MB, so only a few exist at a time."""


def make_thumbnail(data: bytes, name: str) -> bytes:
    """A square. This is also the check that an upload is a photo, within the server's limit."""
    with decoding:
        return thumbnail(_decoded(data, name, THUMBNAIL_SIDE), THUMBNAIL_SIDE)


def make_preview(data: bytes, name: str) -> bytes:
    """The whole photo, large enough to judge."""
    with decoding:
        image, file = _decoded(data, name, PREVIEW_SIDE), io.BytesIO()
        image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    image.info = {}
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


def check_pixels(data: bytes, name: str) -> None:
    """From the header alone. Whatever else is wrong with the file is left to its decoder."""
    try:
        width, height = open_photo(data, name).size
    except Exception:  # decoders raise every kind of exception on a damaged file
        return
    if width * height > limits.PIXELS:
        raise TooLarge(f"{name}: more than the limit of {limits.PIXELS / 1e6:g} megapixels")


def _decoded(data: bytes, name: str, side: int) -> Image.Image:
    return decode(data, name, side, limits.PIXELS, decoding=2)


def original(location: str | None, digest: bytes, allowed: Sequence[Path]) -> bytes | None:
    """The photo that was taught from `location`, if that lies in an allowed folder.

    Links are followed first, and the content must be the one taught. So not even a model file from
    elsewhere can make the server show another file.
    """
    if location is None or (file := container_of(location)) is None:
        return None
    if any(Path(os.path.realpath(file)).is_relative_to(folder) for folder in allowed):
        with suppress(BadExample):
            if digest_of(data := read_location(location)) == digest:
                return data
    return None
