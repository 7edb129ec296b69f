"""Photos, from their files' bytes to the square of pixels that an encoder takes."""

import io

import numpy as np
from PIL import Image, UnidentifiedImageError

from everken.errors import BadExample, TooLarge, cause
from everken.forking import ForkSafeLock
from everken.sources.colours import as_seen, deep_colour, has_deep_colour
from everken.sources.formats import allow_giant, open_photo
from everken.sources.repairs import with_repairs

MAX_PIXELS = 250_000_000

_GIANT_PIXELS = 2**26
_loading, _one_giant = ForkSafeLock(), ForkSafeLock()


def decode(data: bytes, name: str, size: int | None = None) -> Image.Image:
    """The first frame, upright, in 8-bit RGB. It may shrink towards `size` as it is read."""

    def read(file: bytes) -> Image.Image:
        image = open_photo(file, name)
        if image.width * image.height > MAX_PIXELS:
            raise TooLarge(f"{name}: more than the limit of {MAX_PIXELS / 1e6:g} megapixels")
        return _loaded(image, file, size)

    try:
        return with_repairs(read, data)
    except BadExample:
        raise
    except Image.DecompressionBombError as error:
        raise TooLarge(f"{name}: more pixels than Pillow reads in this format") from error
    except UnidentifiedImageError as error:
        raise BadExample(f"{name}: {'not a photo' if data else 'the file is empty'}") from error
    except Exception as error:  # decoders raise every kind of exception on a damaged file
        raise BadExample(f"{name}: the photo is damaged ({cause(error)})") from error


def _loaded(image: Image.Image, data: bytes, size: int | None) -> Image.Image:
    if size and image.format in ("JPEG", "MPO"):
        image.draft(None, (size, size))
    _mend_transparency(image, data)
    if size and image.width * image.height > _GIANT_PIXELS:
        with _one_giant:
            allow_giant(image)
            return _shrunk(image, size)
    if has_deep_colour(image):
        return as_seen(deep_colour(image, lambda: open_photo(data, "")))
    image.load()
    return as_seen(image)


def _shrunk(giant: Image.Image, size: int) -> Image.Image:
    """Each copy of such a photo may take a gigabyte, so it shrinks first where its mode allows."""
    try:
        giant.load()
        factor = max(1, min(giant.size) // (4 * size))
        if giant.mode in ("L", "RGB", "CMYK") and not giant.has_transparency_data:
            return as_seen(giant.reduce(factor))
        return as_seen(giant).reduce(factor)
    finally:
        giant.close()


def _mend_transparency(image: Image.Image, data: bytes) -> None:
    """Pillow brings a PNG's samples to 8 bits, but not the colour that it marks transparent."""
    key = image.info.get("transparency")
    if image.format != "PNG" or key is None:
        return
    depth = data[24]
    if image.mode == "L" and depth < 8 and key < 2**depth:
        image.info["transparency"] = key * 255 // (2**depth - 1)
    elif image.mode == "RGB" and depth == 16:
        image.info["transparency"] = tuple(value >> 8 for value in key)


def to_pixels(
    image: Image.Image,
    size: int,
    channels: int = 3,
    *,
    fit: str = "crop",
    resample: int = Image.Resampling.BICUBIC,
) -> np.ndarray:
    """A square of uint8 [size, size, channels].

    `fit` is "crop" for the largest central square, "squash" to stretch the whole picture, or
    "pad" to keep its shape and fill the rest with the median colour of its border.
    """
    if image.mode != (mode := "L" if channels == 1 else "RGB"):
        image = image.convert(mode)
    if fit == "crop" and image.width != image.height:
        image = _central_square(image)
    width, height = size, size
    if fit == "pad":
        width, height = (max(1, round(side * size / max(image.size))) for side in image.size)
    pixels = np.asarray(image.resize((width, height), resample)).reshape(height, width, channels)
    return pixels if width == height else _padded(pixels, size)


def _central_square(image: Image.Image) -> Image.Image:
    """`crop` would apply Pillow's limit on pixels."""
    side = min(image.size)
    square = Image.new(image.mode, (side, side), None)
    square.paste(image, (-((image.width - side) // 2), -((image.height - side) // 2)))
    return square


def _padded(pixels: np.ndarray, size: int) -> np.ndarray:
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    square = np.full((size, size, pixels.shape[2]), np.median(border, axis=0), np.uint8)
    height, width = pixels.shape[:2]
    top, left = (size - height) // 2, (size - width) // 2
    square[top : top + height, left : left + width] = pixels
    return square


def seen_in_memory(image: Image.Image, name: str) -> Image.Image:
    """`as_seen` for a caller's own image, which Pillow may not have read yet."""
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise BadExample(f"{name}: a photo must have between 1 pixel and 250 megapixels")
    try:
        with _loading:  # one lazy image may be passed twice, and so reach two threads
            image.load()
        return as_seen(image)
    except Exception as error:  # as in `decode`
        raise BadExample(f"{name}: the photo is damaged ({cause(error)})") from error


def thumbnail(image: Image.Image, side: int) -> bytes:
    """A JPEG of the central square, without the photo's metadata."""
    file = io.BytesIO()
    Image.fromarray(to_pixels(image, side)).save(file, "JPEG", quality=80)
    return file.getvalue()
