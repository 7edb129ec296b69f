"""Linear layers in 8 bits.

A few large features would leave the rest few of the 256 levels. So each feature is centred and
rescaled, and each group of 32 is rotated, which spreads it over its group. The weights undo all
three. Each token then has a range of its own, so no answer depends on its batch.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from everken.encoders.graph.writer import Writer

_GROUP, _LARGEST, _ZERO = 32, 127, np.uint8(128)


class Features(NamedTuple):
    """What was measured of a layer's inputs. Only the size of the rounding error depends on it."""

    mean: np.ndarray
    scale: np.ndarray | None
    """None for the MLP's wide activations, where centring and rescaling would gain too little."""


class Rounded(NamedTuple):
    """Tokens as unsigned bytes, and what one step of each token's bytes stands for."""

    levels: str
    steps: str
    features: Features


def standardised(features: Features, gain: float | np.ndarray, shift: float | np.ndarray) -> tuple:
    """The gain and shift that do what these do, and then centre and rescale each feature."""
    assert features.scale is not None
    return gain / features.scale, (shift - features.mean) / features.scale


def round_tokens(writer: Writer, x: str, features: Features) -> Rounded:
    """`x` is [tokens, width], and is standardised already if the features have a scale."""
    w, rotation = writer, _rotation(width := len(features.mean))
    x = w.Reshape(w.MatMul(w.Reshape(x, [-1, len(rotation)]), rotation), [-1, width])
    most, least = w.ReduceMax(x, [1], keepdims=0), w.ReduceMin(x, [1], keepdims=0)
    steps = w.Mul(w.Max(most, w.Neg(least), 1e-20), 1 / _LARGEST)
    levels = w.QuantizeLinear(x, steps, w.Expand(_ZERO, w.Shape(steps)), axis=0)
    return Rounded(levels, steps, features)


def multiply(writer: Writer, x: Rounded, weight: np.ndarray) -> tuple[str, np.ndarray]:
    """The tokens times the transpose of `weight`, and a shift that is still to be added."""
    # In float64 no machine's own order of sums can tip a rounding, so the graph is the same on all.
    mean, scale = x.features
    weight, rotation = weight.astype(np.float64), _rotation(len(mean))
    shift = weight @ mean
    if scale is not None:
        weight *= scale
    weight = (weight.reshape(-1, len(rotation)) @ rotation).reshape(weight.shape)
    steps = np.maximum(np.maximum(weight.max(axis=1), -weight.min(axis=1)), 1e-20) / _LARGEST
    weight /= steps[:, None]
    np.rint(weight, out=weight)
    if scale is None:  # these tokens keep their mean, so only what rounding lost of it is owed
        shift -= steps * (weight @ (mean.reshape(-1, len(rotation)) @ rotation).ravel())
    sums = writer.MatMulInteger(x.levels, weight.astype(np.int8).T, _ZERO)
    return writer.Mul(writer.DequantizeLinear(sums, x.steps, axis=0), steps), shift


def _rotation(width: int) -> np.ndarray:
    """Hadamard's matrix, after a bent pattern of signs, so that equal features spread too."""
    size = math.gcd(width, _GROUP)
    hadamard = reduce(np.kron, [[[1, 1], [1, -1]]] * (size.bit_length() - 1), np.ones((1, 1)))
    signs = [(-1) ** (n & n >> 1).bit_count() for n in range(size)]
    return np.array(signs)[:, None] * hadamard / math.sqrt(size)
