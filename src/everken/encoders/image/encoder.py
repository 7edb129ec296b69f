"""What photo encoders share, from a photo's pixels to its embedding."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from everken.encoders.base import NetworkEncoder, Runtime, Tuning
from everken.encoders.spec import EncoderSpec, Preprocessing, TextSettings
from everken.encoders.text.descriptions import embed_descriptions
from everken.encoders.text.tokens import TextTokenizer
from everken.errors import BadExample, EverkenError
from everken.forking import ForkSafeLock


def photo_pixels(content: Any, name: str, preprocessing: Preprocessing) -> np.ndarray:
    """A file's bytes or a Pillow image, as uint8 [size, size, channels]."""
    from PIL import Image

    from everken.sources.images import decode, seen_in_memory, to_pixels

    size, fit = preprocessing.size, preprocessing.fit
    # The other fits exist to keep a photo's edges.
    before, after = preprocessing.margin if preprocessing.margin and fit == "crop" else (0, 0)
    side = before + size + after
    if isinstance(content, bytes):
        image = decode(content, name, side)
    elif isinstance(content, Image.Image):
        image = seen_in_memory(content, name)
    else:
        raise BadExample(f"{name}: the encoder reads photos, and this is not one")
    resample = Image.Resampling[preprocessing.resample.upper()]
    pixels = to_pixels(image, side, preprocessing.channels, fit=fit, resample=resample)
    return pixels[before : before + size, before : before + size]


class ImageEncoder(NetworkEncoder):
    """An image-text model's text side is loaded by `describe` alone."""

    def __init__(self, spec: EncoderSpec, device: str | None = None, tuning: Tuning = None) -> None:
        super().__init__(spec, device, tuning)
        assert spec.preprocessing is not None
        self.preprocessing = spec.preprocessing
        self._text_side: tuple[TextTokenizer, Runtime] | None = None
        self._text_lock = ForkSafeLock()  # apart, so that photos need not wait for it

    def open_text_side(self, settings: TextSettings) -> tuple[TextTokenizer, Runtime]:
        """The tokenizer of descriptions, and the network that embeds one of them at a time."""
        raise NotImplementedError

    @property
    def batch(self) -> int:
        return {"cpu": 1, "torch-cpu": 8}.get(self.device, 64)

    def prepare(self, content: Any, name: str) -> np.ndarray:
        return photo_pixels(content, name, self.preprocessing)

    def batches(self, prepared: Sequence[np.ndarray]) -> list[range]:
        # Never more than `batch` at once: an earlier release's 8-bit graphs round a batch as one.
        rows = range(len(prepared))
        return [rows[first : first + self.batch] for first in rows[:: self.batch]]

    def inputs(self, prepared: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return {"pixels": np.stack(prepared)}

    def sample_inputs(self, count: int) -> dict[str, np.ndarray]:
        size, channels = self.preprocessing.size, self.preprocessing.channels
        shape = (count, size, size, channels)
        return {"pixels": np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)}

    def metadata(self) -> dict[str, str]:
        return {"preprocessing": json.dumps(asdict(self.preprocessing))}

    def describe(self, texts: Sequence[str]) -> np.ndarray:
        if self.spec.text is None:
            raise EverkenError(f"the encoder {self.spec.name} cannot read names or descriptions")
        with self._text_lock:
            if self._text_side is None:
                self._text_side = self.open_text_side(self.spec.text)
        tokenize, runtime = self._text_side
        embed = partial(self._run, runtime)
        return embed_descriptions(texts, tokenize, embed, self.spec.dim, self.workers)
