"""Getting sound pixels out of a file whose metadata or ending is faulty."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress

from PIL import Image

from everken.errors import BadExample

_JPEG_START, _JPEG_END, _PNG_START = b"\xff\xd8", b"\xff\xd9", b"\x89PNG\r\n\x1a\n"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
# Every application segment but JFIF's and Adobe's, which say how colours are stored, and comments.
_JPEG_METADATA = {*range(0xE1, 0xEE), 0xEF, 0xFE}
_START_OF_SCAN = 0xDA


def with_repairs(read: Callable[[bytes], Image.Image], data: bytes) -> Image.Image:
    """`read(data)`. If that fails and no repair helps, its own error is raised."""
    try:
        return read(data)
    except BadExample:
        raise
    except Exception:  # decoders raise every kind of exception on a damaged file
        bare = without_metadata(data)
        if bare != data:
            with suppress(Exception):
                return read(bare)
        for file in dict.fromkeys((data, bare)) if data.startswith(_JPEG_START) else ():
            with suppress(Exception):
                return _without_end_marker(read, file)
        raise


def _without_end_marker(read: Callable[[bytes], Image.Image], data: bytes) -> Image.Image:
    """A decoder makes up what is missing before the marker. If two different fillings give one
    picture, nothing was."""
    data = data.removesuffix(b"\xff")
    first, second = (read(data + filling * 64 + _JPEG_END) for filling in (b"\0", b"\xaa"))
    if first.tobytes() != second.tobytes():
        raise OSError("image file is truncated")
    return first


def without_metadata(data: bytes) -> bytes:
    """A JPEG or PNG file with only what its pixels need. Any other is left as it is."""
    with suppress(struct.error):
        if data.startswith(_JPEG_START):
            return _JPEG_START + b"".join(_jpeg_pixel_segments(data))
        if data.startswith(_PNG_START):
            return _PNG_START + b"".join(_png_pixel_chunks(data))
    return data


def _jpeg_pixel_segments(data: bytes) -> Iterator[bytes]:
    place, next_marker = len(_JPEG_START), re.compile(rb"\xff[^\0\xff]")
    while found := next_marker.search(data, place):
        marker, length = struct.unpack_from(">xBH", data, found.start())
        if marker == _START_OF_SCAN:
            yield data[found.start() :]
            return
        place = found.end() + length
        if marker not in _JPEG_METADATA:
            yield data[found.start() : place]


def _png_pixel_chunks(data: bytes) -> Iterator[bytes]:
    place = len(_PNG_START)
    while place + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, place)
        if kind in _PNG_PIXEL_CHUNKS:
            yield data[place : place + length + 12]
        place += length + 12
