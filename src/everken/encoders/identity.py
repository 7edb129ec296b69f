"""Older names, until their callers have moved to `open_encoder`."""

from pathlib import Path
from typing import Any

import numpy as np

from everken.encoders import open_encoder
from everken.encoders.presets import DEFAULT_ENCODER  # noqa: F401
from everken.encoders.spec import EncoderSpec as Identity
from everken.encoders.vectors import VECTORS  # noqa: F401
from everken.encoders.vectors import vector_spec as vector_identity  # noqa: F401


class Runtime:
    def __init__(self, identity: Identity, device: str | None = None) -> None:
        self.encoder = open_encoder(identity, device)
        self.encoder.load()
        self.batch, self.workers = self.encoder.batch, self.encoder.workers

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self.encoder.encode(list(pixels))


load_runtime = Runtime


def checked_folder(identity: Identity) -> Path:
    encoder: Any = open_encoder(identity)
    return encoder.checked_folder()


def cached_graph(identity: Identity) -> Path:
    encoder: Any = open_encoder(identity)
    return encoder.cached_graph()
