import hashlib
import io
from importlib.metadata import EntryPoint

import numpy as np
import pytest
from PIL import Image

from everken.encoders import EncoderSpec, Preprocessing, TextSettings
from everken.errors import BadExample
from everken.registry import Registry


def _seeded(text):
    return np.random.default_rng(list(hashlib.sha256(text.encode()).digest())).normal(size=5)


class Words:
    """A text is the sum of a fixed random vector for each of its words."""

    batch, workers, described = 4, 1, []

    def __init__(self, spec, device=None):
        self.spec = spec

    @classmethod
    def identify(cls):
        return EncoderSpec("words", "plugin", cls.__name__, 5, text=TextSettings(64))

    def load(self):
        pass

    def prepare(self, content, name):
        return content

    def encode(self, prepared):
        z = np.array([sum(map(_seeded, text.split())) for text in prepared], np.float32)
        return z / np.linalg.norm(z, axis=1, keepdims=True)

    def describe(self, texts):
        self.described += texts
        return Words.encode(self, texts)


class Colours(Words):
    """A photo is its mean colour, and the name of a colour lies where its photos do."""

    @classmethod
    def identify(cls):
        shape = Preprocessing(4, 3, [0.0] * 3, [1.0] * 3)
        return EncoderSpec("colours", "plugin", cls.__name__, 3, shape, text=TextSettings(64))

    def prepare(self, content, name):
        try:
            image = Image.open(io.BytesIO(content)) if isinstance(content, bytes) else content
            return np.asarray(image.convert("RGB").resize((4, 4)))
        except OSError as error:
            raise BadExample(f"{name}: not a photo") from error

    def encode(self, prepared):
        z = np.array(prepared, np.float32).mean(axis=(1, 2)) + 1
        return z / np.linalg.norm(z, axis=1, keepdims=True)

    def describe(self, texts):
        self.described += texts
        z = np.array([[0.2 + (c in text) for c in ("red", "green", "blue")] for text in texts])
        return z / np.linalg.norm(z, axis=1, keepdims=True)


class Nameless(Colours):
    @classmethod
    def identify(cls):
        return EncoderSpec("nameless", "plugin", "n", 3, Colours.identify().preprocessing)


@pytest.fixture(scope="module")
def toys():
    """Three encoders that need no network, installed as another package would install them."""
    offered = {kind.__name__.lower(): kind for kind in (Words, Colours, Nameless)}

    class Installed(EntryPoint):
        def load(self):
            return offered[self.name]

    entries = {name: Installed(name, "toys", "everken.encoders") for name in offered}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Registry, "_entry_points", lambda r: entries if r.kind == "encoder" else {})
        yield offered
