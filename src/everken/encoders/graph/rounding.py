"""Linear layers in 8 bits.

A few large features would leave the rest few of the 256 levels. So features are centred, rescaled
and rotated in groups, which spreads each over its group, and the weights undo all three. A range is
either fixed or a token's own, so no answer depends on its batch.
"""

import math
from typing import NamedTuple

import numpy as np

from everken.encoders.graph.writer import Writer

NORMED, ATTENDED, ACTIVATED = 32, 1, 16
"""How many features are rotated together, after a norm, after attention and inside an MLP."""

LARGEST = 127
_ZERO = np.uint8(128)


class Features(NamedTuple):
    """What was measured of a layer's inputs."""

    mean: np.ndarray
    scale: np.ndarray | None
    """None inside an MLP, where centring and rescaling would gain too little."""

    def standardising(self, gain: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gain and shift that do what these do, and then centre and rescale each feature."""
        assert self.scale is not None
        return gain / self.scale, (shift - self.mean) / self.scale


class Rounded(NamedTuple):
    """Tokens as unsigned bytes."""

    levels: str
    steps: str | None
    """What one level of each token stands for. None is 1."""
    features: Features
    group: int


def round_tokens(w: Writer, x: str, features: Features, group: int, is_fixed: bool) -> Rounded:
    """`x` is [tokens, width], and is standardised already if the features have a scale."""
    if group > 1:
        turn = rotation(width := len(features.mean), group)
        x = w.Reshape(w.MatMul(w.Reshape(x, [-1, len(turn)]), turn), [-1, width])
    if is_fixed:  # the scale has made them fit
        return Rounded(w.QuantizeLinear(x, 1.0, _ZERO), None, features, group)
    most, least = w.ReduceMax(x, [1], keepdims=0), w.ReduceMin(x, [1], keepdims=0)
    steps = w.Mul(w.Max(most, w.Neg(least)), 1 / LARGEST)
    levels = w.QuantizeLinear(x, steps, w.Expand(_ZERO, w.Shape(steps)), axis=0)
    return Rounded(levels, steps, features, group)


def affine(w: Writer, x: Rounded, weight: np.ndarray, bias: np.ndarray) -> str:
    # In float64 no machine's own order of sums can tip a rounding, so the graph is the same on all.
    (mean, scale), weight = x.features, weight.astype(np.float64)
    bias = bias + weight @ mean
    weight = rotated(weight if scale is None else weight * scale, x.group)
    # Without VNNI, x86 adds neighbouring products in 16 bits, which must hold 255 times any pair.
    pairs = weight[:, :-1:2] + weight[:, 1::2]
    largest = np.maximum(np.abs(weight).max(axis=1), np.abs(pairs).max(axis=1))
    # The floor keeps the bias, counted in steps, within 32 bits.
    steps = np.maximum(largest / LARGEST, np.abs(bias) / 2**30 + 1e-30)
    levels = np.rint(weight / steps[:, None])
    if scale is None:  # these tokens keep their mean, so only what rounding lost of it is owed
        bias -= steps * (levels @ rotated(mean, x.group))
    levels = levels.astype(np.int8).T
    if x.steps:
        sums = w.DequantizeLinear(w.MatMulInteger(x.levels, levels, _ZERO), x.steps, axis=0)
        return w.Add(w.Mul(sums, steps), bias)
    # ONNX Runtime makes one integer product of these four.
    return w.Gemm(
        w.DequantizeLinear(x.levels, 1.0, _ZERO),
        w.DequantizeLinear(levels, steps, np.zeros(len(steps), np.int8), axis=1),
        w.DequantizeLinear(np.rint(bias / steps).astype(np.int32), steps, axis=0),
    )


def rotated(rows: np.ndarray, group: int) -> np.ndarray:
    turn = rotation(rows.shape[-1], group)
    return (rows.reshape(-1, len(turn)) @ turn).reshape(rows.shape)


def rotation(width: int, group: int) -> np.ndarray:
    """Hadamard's matrix, after a bent pattern of signs, so that equal features spread too."""
    size = math.gcd(width, group)
    hadamard = [[(-1) ** (m & n).bit_count() for n in range(size)] for m in range(size)]
    signs = [(-1) ** (n & n >> 1).bit_count() for n in range(size)]
    return np.array(signs)[:, None] * hadamard / math.sqrt(size)
