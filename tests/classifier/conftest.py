import hashlib
import io
from importlib.metadata import EntryPoint

import numpy as np
import pytest
from PIL import Image

from everken.classifier import parts_of
from everken.encoders import EncoderSpec, Preprocessing, TextSettings, open_encoder
from everken.errors import BadExample
from everken.model.tuning import apply_tuning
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


class Tuned:
    """A toy encoder whose embeddings are bent by a matrix that any bytes, as its tuning, decide."""

    def __init__(self, spec, device, tuning):
        assert spec.tuned(tuning) == spec
        self.spec, self.base = spec, open_encoder(spec.untuned(), device)
        shape = (spec.dim, spec.dim)
        self.matrix = np.eye(spec.dim) + np.random.default_rng(list(tuning)).normal(0, 0.4, shape)

    def __getattr__(self, name):
        return getattr(self.base, name)

    def encode(self, prepared):
        return np.array([row @ self.matrix for row in self.base.encode(prepared)], np.float32)

    def describe(self, texts):
        z = np.array([row @ self.matrix for row in self.base.describe(texts)])
        return z / np.linalg.norm(z, axis=1, keepdims=True)


def _open(spec, device=None, tuning=None):
    opener = Tuned if spec.tuning and spec.kind == "plugin" else open_encoder
    return opener(spec, device, tuning)


@pytest.fixture(scope="module")
def tune(toys):
    """Gives a model a made-up tuning, shaped by these examples or by all."""

    def tune(model, weights=b"weights of a made-up tuning", shaped_by=None, **options):
        ids = [one.id for one in (model.examples() if shaped_by is None else shaped_by)]
        digests = parts_of(model)[0].holders(ids).digests
        return apply_tuning(*parts_of(model), weights, digests, {"steps": 1}, **options)

    return tune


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
        patch.setattr("everken.embed.choice.open_encoder", _open)
        yield offered
