"""Photos that are already in memory: Pillow images, and arrays or tensors of pixels."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from everken.errors import BadExample, EverkenError
from everken.sources.items import Media

_CHANNELS = (1, 3, 4)


def as_array(thing: Any) -> np.ndarray:
    """Also of a tensor that is on a GPU, has gradients, or is of a type that NumPy lacks."""
    if is_tensor(thing):
        thing = thing.detach().cpu()
        thing = thing.float() if "bfloat" in str(thing.dtype) else thing
    return np.asarray(thing)


def is_tensor(thing: Any) -> bool:
    return hasattr(thing, "detach") and hasattr(thing, "cpu")


def photo_in_memory(thing: Any, name: str) -> Media | None:
    """One photo, if that is what `thing` is."""
    if hasattr(thing, "getexif"):  # a Pillow image, known without importing Pillow
        return Media(getattr(thing, "filename", "") or name, None, lambda: thing)
    if getattr(thing, "ndim", 0) in (2, 3):
        return Media(name, None, partial(_image, as_array(thing), name))
    return None


def photos_in_array(thing: Any, name: str, expected: int | None) -> Iterator[Media]:
    """One photo or a stack of them. `expected` is the number of labels, if they were counted."""
    array = as_array(thing)
    if array.ndim == 2 or (array.ndim == 3 and _is_one_photo(thing, array, name, expected)):
        yield Media(name, None, partial(_image, array, name))
        return
    for place, pixels in enumerate(array):
        yield Media(f"{name}[{place}]", None, partial(_image, pixels, f"{name}[{place}]"))


def _is_one_photo(thing: Any, array: np.ndarray, name: str, expected: int | None) -> bool:
    """[3, H, W] may be a colour photo with its channels first, or three grey ones."""
    if array.shape[2] in _CHANNELS:
        return True
    if len(array) not in (3, 4) or array.size == 0:
        return False
    if expected in (1, len(array)):
        return expected == 1
    if not (is_tensor(thing) and len(array) == 3):
        raise EverkenError(
            f"{name}: {array.shape} may be one photo or several grey ones; "
            "pass [1, C, H, W] or [N, H, W, 1]"
        )
    return True


def _image(pixels: np.ndarray, name: str) -> Any:
    from PIL import Image

    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS and pixels.shape[0] in _CHANNELS:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.size == 0 or (pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS):
        raise BadExample(f"{name}: a photo is [height, width, channels], not {pixels.shape}")
    if pixels.dtype.kind not in "fiub":
        raise BadExample(f"{name}: pixels must be real numbers, not {pixels.dtype}")
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if pixels.dtype == np.uint16 and pixels.ndim == 2:
        return Image.fromarray(pixels)  # decoding finds its range, as for a file
    white = 1 if pixels.dtype.kind in "fb" else 65535 if pixels.dtype == np.uint16 else 255
    if not (pixels.min() >= 0 and pixels.max() <= white):
        raise BadExample(f"{name}: {pixels.dtype} pixels must lie between 0 and {white}")
    if pixels.dtype != np.uint8:
        pixels = (pixels * (255 / white)).round().astype(np.uint8)
    return Image.fromarray(pixels)
