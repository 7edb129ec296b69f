"""What photo encoders share: turning a photo into the pixels that a network reads."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from everken.encoders.base import NetworkEncoder
from everken.encoders.spec import Preprocessing
from everken.errors import BadExample

if TYPE_CHECKING:
    import onnx


def photo_pixels(content: Any, name: str, preprocessing: Preprocessing) -> np.ndarray:
    """A file's bytes or a Pillow image, as uint8 [size, size, channels]."""
    from PIL import Image

    from everken.sources.images import decode, seen_in_memory, to_pixels

    size, decoding, fit = preprocessing.size, preprocessing.decoding, preprocessing.fit
    # The other fits exist to keep a photo's edges.
    before, after = preprocessing.margin if preprocessing.margin and fit == "crop" else (0, 0)
    side = before + size + after
    if isinstance(content, bytes):
        image = decode(content, name, side, decoding=decoding)
    elif isinstance(content, Image.Image):
        image = seen_in_memory(content, name, decoding=decoding)
    else:
        raise BadExample(f"{name}: the encoder reads photos, and this is not one")
    resample = Image.Resampling[preprocessing.resample.upper()]
    pixels = to_pixels(image, side, preprocessing.channels, fit=fit, resample=resample)
    return pixels[before : before + size, before : before + size]


def with_preprocessing(graph: "onnx.ModelProto", preprocessing: Preprocessing) -> "onnx.ModelProto":
    graph.metadata_props.add(key="preprocessing", value=json.dumps(asdict(preprocessing)))
    return graph


class PhotoNetworkEncoder(NetworkEncoder):
    @property
    def preprocessing(self) -> Preprocessing:
        assert self.spec.preprocessing is not None
        return self.spec.preprocessing

    @property
    def batch(self) -> int:
        if self.device == "cpu" and self.converts:
            return 1
        return 8 if self.device.endswith("cpu") else 64

    def prepare(self, content: Any, name: str) -> np.ndarray:
        return photo_pixels(content, name, self.preprocessing)

    def encode(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        # Never more than `batch` at once: int8's ranges must not depend on other photos.
        starts = range(0, len(prepared), self.batch)
        run = self.run_fast if self.is_fast else lambda photos: self.run(np.stack(photos))
        batches = [run(prepared[first : first + self.batch]) for first in starts]
        return np.concatenate(batches or [np.empty((0, self.spec.dim), np.float32)])

    def sample_inputs(self, count: int) -> dict[str, np.ndarray]:
        size, channels = self.preprocessing.size, self.preprocessing.channels
        shape = (count, size, size, channels)
        return {"pixels": np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)}
