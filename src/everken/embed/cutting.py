"""Which photos and texts are long, and the windows that each is cut into."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from everken.embed.sentences import most_sentences, sentences
from everken.encoders import EncoderSpec
from everken.encoders.text.tokens import Covered
from everken.errors import warn

Place = tuple[int, int, int, int]
Window = tuple[Place, Any]
"""A place in an input, and what is there, in a form that the encoder's `prepare` takes."""

_SHORT_TEXT, _MOST_SENTENCES, _MOST_CHARACTERS = 200, 128, 40_000
_LONGEST_ORDINARY_PHOTO = 1.8  # just over 16:9
_MOST_SQUARES, _SQUARE_PIXELS = 15, 512


class Cutter(NamedTuple):
    is_long: Callable[[Any], bool]
    """Every input is asked, so this is quick."""
    windows: Callable[[Any, str], list[Window]]
    """The first is the input itself, placed where the encoder reads it."""


def cutter_of(spec: EncoderSpec) -> Cutter | None:
    return TEXTS if spec.reads == "text" else PHOTOS if spec.windows else None


def _is_long_text(text: str) -> bool:
    text, most = text[:_MOST_CHARACTERS], 2 if len(text) <= _SHORT_TEXT else 1
    return most_sentences(text) > most and len(sentences(text)) > most


def _passages(text: str, name: str) -> list[Window]:
    """Its sentences or, where those are too many, runs of them."""
    if len(text) > _MOST_CHARACTERS:
        warn(f"{name}: only the first {_MOST_CHARACTERS:,} characters of a text are read")
    spans = sentences(text[:_MOST_CHARACTERS])
    step = math.ceil(len(spans) / _MOST_SENTENCES)
    spans = [(spans[n][0], spans[n : n + step][-1][1]) for n in range(0, len(spans), step)]
    parts = [((start, end, 0, 0), text[start:end]) for start, end in spans]
    return [((0, len(text), 0, 0), Covered(text)), *parts]


def _sides(photo: Any) -> tuple[int, int]:
    """The shorter and the longer, from a file's header alone. Its decoder refuses a bad one."""
    from everken.sources.formats import open_photo
    from everken.sources.repairs import with_repairs

    with suppress(Exception):  # decoders raise every kind of exception on a damaged file
        if isinstance(photo, bytes):
            photo = with_repairs(lambda file: open_photo(file, ""), photo)
        return min(photo.size), max(photo.size)
    return 0, 0


def _is_long_photo(photo: Any) -> bool:
    short, long = _sides(photo)
    return long > _LONGEST_ORDINARY_PHOTO * short


def _squares(photo: Any, name: str) -> list[Window]:
    """They overlap by half and reach both ends. Where too few would leave gaps, they stretch."""
    from PIL import Image

    from everken.sources.images import decode

    image = decode(photo, name, _SQUARE_PIXELS) if isinstance(photo, bytes) else photo
    image = image.reduce(max(1, min(image.size) // _SQUARE_PIXELS))
    short, long = _sides(photo)
    steps = 2 * min(math.ceil(long / short - 1.1), _MOST_SQUARES // 2)
    length, scale = max(short, math.ceil(long / _MOST_SQUARES)), max(image.size) / long

    def box(start: int, length: int) -> Place:
        wide = image.width > image.height
        return (start, 0, start + length, short) if wide else (0, start, short, start + length)

    def pixels(box: Place) -> Image.Image:
        edges = np.minimum(np.multiply(box, scale), image.size * 2).tolist()
        return image.resize((min(image.size),) * 2, Image.Resampling.BICUBIC, tuple(edges))

    centre = box((long - short) // 2, short)
    boxes = [box((long - length) * step // steps, length) for step in range(steps + 1)]
    return [(centre, photo), *((one, pixels(one)) for one in boxes if one != centre)]


TEXTS, PHOTOS = Cutter(_is_long_text, _passages), Cutter(_is_long_photo, _squares)
