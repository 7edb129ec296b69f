"""Any Pillow image as upright 8-bit sRGB."""

import io
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

_ORIENTATION = 0x0112
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SENSOR_BITS = (8, 10, 12, 14, 16)
_NEARLY_WHITE, _DARK = 230, 64
_OTHER_BYTE = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}


def as_seen(image: Image.Image) -> Image.Image:
    """The result has no orientation or profile left to apply, so a second call changes nothing."""
    turn, profile = _turn_of(image), image.info.get("icc_profile")
    original = image
    if image.mode.startswith("I") or image.mode == "F":
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = _flattened(image.convert("RGBA"))
    if isinstance(profile, bytes):
        image = _in_srgb(image, profile)
    image = image if image.mode == "RGB" else image.convert("RGB")
    image = image if turn is None else image.transpose(turn)
    if image is not original:
        image.info = {}
    return image


def _turn_of(image: Image.Image) -> Image.Transpose | None:
    """Only this one tag is read. Pillow's own `exif_transpose` fails on a fault in any other."""
    try:
        return _UPRIGHT.get(image.getexif().get(_ORIENTATION, 1))
    except Exception:  # metadata never refuses sound pixels
        return None


def _to_eight_bits(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    grey = _in_real_range(values)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _in_real_range(values: np.ndarray) -> np.ndarray:
    """Files seldom say how many of their 16 bits a sensor filled, so the brightest value does."""
    floats = values.dtype.kind == "f"
    finite = values[np.isfinite(values)] if floats else values
    black, brightest = float(finite.min(initial=0)), float(finite.max(initial=0))
    whites = [1] if floats else [2**bits - 1 for bits in _SENSOR_BITS]
    fitting = [white for white in whites if brightest <= white and black == 0]
    white = fitting[0] if fitting else brightest
    scaled = (values.astype(np.float32) - black) * np.float32(255 / (white - black))
    return np.nan_to_num(scaled, copy=False).round().clip(0, 255).astype(np.uint8)


def has_deep_colour(image: Image.Image) -> bool:
    """Whether a file that is open, and not yet read, has 16 bits for each colour."""
    modes = [_raw_mode(tile) for tile in getattr(image, "tile", None) or ()]
    deep = all(mode.startswith("RGB") and mode[-3:] in _OTHER_BYTE for mode in modes)
    return bool(modes) and deep and image.mode in ("RGB", "RGBA")


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def deep_colour(image: Image.Image, reopen: Callable[[], Any]) -> Image.Image:
    """Pillow keeps only each value's high byte, which is nearly all zeros from a 10-bit sensor.
    Reading the file again in the other byte order gives the low byte."""
    high = np.array(image)
    if high[..., :3].max() >= 2 ** (_SENSOR_BITS[-2] - 8):
        return image
    again = reopen()
    again.tile = [_in_other_byte_order(tile) for tile in again.tile]
    values = high[..., :3].astype(np.uint16) << 8 | np.asarray(again)[..., :3]
    high[..., :3] = _in_real_range(values)
    mended = Image.fromarray(high)
    mended.info = {key: value for key, value in image.info.items() if key != "transparency"}
    return mended


def _in_other_byte_order(tile: Any) -> Any:
    mode = _raw_mode(tile)[:-3] + _OTHER_BYTE[_raw_mode(tile)[-3:]]
    return tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)


def _flattened(image: Image.Image) -> Image.Image:
    if image.getchannel("A").getbbox() is None:
        return image.convert("RGB")  # an alpha channel that its writer never filled
    flat = Image.new("RGB", image.size, (_background(image),) * 3)
    flat.paste(image, mask=image)
    return flat


def _background(image: Image.Image) -> int:
    """White, unless most of the drawing is: then black, or grey if it has dark parts as well."""
    drawn = image.convert("L").histogram(mask=image.getchannel("A"))
    if sum(drawn[_NEARLY_WHITE:]) <= sum(drawn) / 2:
        return 255
    return 128 if sum(drawn[:_DARK]) > sum(drawn) / 50 else 0


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """A profile that is faulty, or is not for this kind of image, is ignored."""
    mode = {b"GRAY": "L", b"RGB ": "RGB", b"CMYK": "CMYK"}.get(profile[16:20])
    is_grey = image.mode in ("1", "L")
    if mode is None or (mode == "CMYK") != (image.mode == "CMYK") or (mode == "L") != is_grey:
        return image
    with suppress(Exception):
        if transform := _to_srgb(profile, mode):
            return transform.point(image if image.mode == mode else image.convert(mode))
    return image


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> Any:
    """None for a profile that is sRGB already. Threads may share a transform without its cache."""
    from PIL import ImageCms

    own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    srgb, flags = ImageCms.createProfile("sRGB"), ImageCms.Flags.NOCACHE
    transform = ImageCms.buildTransform(own, srgb, mode, "RGB", flags=flags)
    if mode == "RGB":
        steps = np.linspace(0, 255, 6, dtype=np.uint8)
        chart = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(1, -1, 3)
        seen = np.asarray(transform.point(Image.fromarray(chart)))
        if np.abs(seen.astype(int) - chart).max() <= 1:
            return None
    return transform
