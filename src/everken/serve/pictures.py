"""Small JPEGs for the page, made from whatever formats everken reads."""

import io
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import ImageDraw

from everken.errors import BadExample
from everken.maths.cores import thread_count
from everken.serve import limits
from everken.sources.formats import open_photo
from everken.sources.images import thumbnail
from everken.sources.items import digest_of
from everken.sources.locations import container_of, read_location
from everken.sources.modalities import file_modality

THUMBNAIL_SIDE, PREVIEW_SIDE = 128, 640
_FRAME = ("black", 7), ("yellow", 4)

_decoding = threading.Semaphore(min(4, thread_count()))
"""A decoded photo can take 250 MB, so only a few exist at a time."""


def make_picture(
    reads: str | None,
    data: bytes,
    name: str,
    large: bool = False,
    frame: Sequence[int] | None = None,
) -> bytes | None:
    """A small square, or the whole example, large enough to judge. None if it has no picture.

    A large one shows the box `frame`, which is in the pixels of the upright photo. This is also
    the check that an upload can be read, within the server's limit.
    """
    modality, side = file_modality(reads), PREVIEW_SIDE if large else THUMBNAIL_SIDE
    modality.require_within(data, name, limits.PIXELS)
    with _decoding:
        if (image := modality.picture(data, name, side)) is None:
            return None
        if not large:
            return thumbnail(image, side)
        image.thumbnail((side, side))
    if frame:
        scale = max(image.size) / max(open_photo(data, name).size)
        box = [round(scale * edge) for edge in frame]
        for colour, width in _FRAME:
            ImageDraw.Draw(image).rectangle(box, outline=colour, width=width)
    image.info = {}
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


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
