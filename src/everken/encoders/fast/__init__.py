"""The fast path: the short names' networks in integer arithmetic, compiled for this processor.

It needs neither torch nor ONNX. See "Arithmetic" in docs/reference/encoders.md.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from everken.encoders.fast import instructions
from everken.encoders.fast.architectures import architecture_of
from everken.encoders.spec import EncoderSpec

Network = Callable[[Sequence[np.ndarray]], np.ndarray]
"""Prepared examples to unit rows."""


def runs(spec: EncoderSpec) -> bool:
    """Whether the spec asks for this path, and this processor can take it."""
    return spec.fast and architecture_of(spec) is not None and instructions.chosen() is not None


def open_network(spec: EncoderSpec, folder: Callable[[], Path], text_side: bool = False) -> Network:
    """`folder` gives the encoder's checked files. It is called only if the cache lacks them."""
    from everken.encoders.fast import networks
    from everken.encoders.fast.checkpoint import Checkpoint, cached_weights
    from everken.encoders.fast.layers import Layers

    architecture, target = architecture_of(spec), instructions.chosen()
    assert architecture and target
    name = "SiglipText" if text_side else architecture.network
    network: type[networks.Transformer] = getattr(networks, name)
    int8 = spec.int8 and not text_side

    def build() -> dict[str, np.ndarray]:
        source = Checkpoint(folder(), network.prefix, int8, target.vnni)
        network.read(source, spec, architecture)
        return source.weights

    key = f"{spec.fingerprint}-{name}{'-vnni' * (int8 and target.vnni)}"
    return network(spec, architecture, Layers(cached_weights(key, build), target))
