"""Encoders with no network, so that tests of the server spend their time on the server."""

import zlib

import numpy as np
from PIL import ImageColor

from everken.encoders import EncoderSpec, Preprocessing, TextSettings
from everken.sources.images import decode, to_pixels


def unit(rows):
    rows = np.asarray(rows, np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


class Colours:
    """A photo as 2 by 2 pixels."""

    batch, workers, text = 8, 2, None

    def __init__(self, spec, device=None):
        self.spec = spec

    @classmethod
    def identify(cls):
        shape = Preprocessing(2, 3, [0.0] * 3, [1.0] * 3)
        return EncoderSpec("", "", cls.__name__, 12, shape, text=cls.text)

    def load(self):
        pass

    def prepare(self, content, name):
        return to_pixels(
            decode(content, name) if isinstance(content, bytes) else content, 2
        ).ravel()

    def encode(self, prepared):
        return unit(np.array(prepared) - 127.5)


class NamedColours(Colours):
    """It also knows the names of colours."""

    text = TextSettings(8)

    def describe(self, texts):
        colours = [ImageColor.getrgb(t if t in ImageColor.colormap else "gray") for t in texts]
        return self.encode(np.tile(colours, 4))


class Words(Colours):
    """A text as the sum of a random vector for each word."""

    @classmethod
    def identify(cls):
        return EncoderSpec("", "", "Words", 32, text=TextSettings(64))

    def prepare(self, content, name):
        seeds = [zlib.crc32(word.encode()) for word in content.lower().split()]
        return sum(np.random.default_rng(seed).normal(size=32) for seed in seeds)

    def encode(self, prepared):
        return unit(prepared)

    def describe(self, texts):
        return self.encode([self.prepare(text, text) for text in texts])
