"""Opening a photo's bytes with the Pillow plug-in for its format.

`Image.open` would apply Pillow's limit on pixels, which is lower than everken's and is the host
program's to set. Callers check the size themselves, before any pixel is read.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress

from PIL import Image, UnidentifiedImageError

from everken.errors import BadExample

# Named, so that no upload reaches a plug-in that runs another program, as EPS does.
_COMMON_FORMATS = ("JPEG", "PNG")
_OTHER_FORMATS = ("WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "JPEG2000")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
# How a plug-in says that a file is not its own.
_NOT_THIS_FORMAT = (SyntaxError, IndexError, TypeError, struct.error)
_TIFF_WIDTH, _TIFF_HEIGHT = 256, 257


def open_photo(data: bytes, name: str) -> Image.Image:
    """Only the header is read."""
    for format in _formats():
        open_format, accepts = Image.OPEN[format]
        with suppress(*_NOT_THIS_FORMAT):
            if accepts is None or accepts(data[:16]) is True:
                return open_format(io.BytesIO(data), "")
    if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS:
        try:
            from pillow_heif import HeifImageFile
        except ImportError as error:
            raise BadExample(
                f"{name}: HEIC photos need everken's `heic` extra (pip install pillow-heif)"
            ) from error
        with suppress(*_NOT_THIS_FORMAT):
            return HeifImageFile(io.BytesIO(data))
    raise UnidentifiedImageError(f"{name}: not a photo")


def _formats() -> Iterator[str]:
    Image.preinit()
    yield from _COMMON_FORMATS
    Image.init()  # slow, as it imports every plug-in
    yield from _OTHER_FORMATS


def allow_giant(image: Image.Image) -> None:
    """A TIFF meets Pillow's limit again as it loads, unless it has its memory already."""
    if tags := getattr(image, "tag_v2", None):
        image.im = Image.new(image.mode, (tags[_TIFF_WIDTH], tags[_TIFF_HEIGHT])).im
