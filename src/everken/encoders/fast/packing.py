"""A linear layer's weights as small integers, in the order that the kernels read them."""

import numpy as np

COLUMNS = 64
"""A layer's widths are multiples of this."""

# With a row of `kernels.ROW_LENGTH`, Cauchy-Schwarz keeps every sum under 2³¹.
_COLUMN_LENGTH = 65_000
_PANEL = 16

Weights = dict[str, np.ndarray]


def packed(name: str, weight: np.ndarray, bias: np.ndarray, bits: int, per_word: int) -> Weights:
    """`weight` is [outputs, inputs]. Each output has a scale of its own."""
    weight = np.pad(weight, ((0, 0), (0, -weight.shape[1] % COLUMNS)))
    if bits == 8:
        weight = _rotated(weight)
    largest = np.abs(weight).max(axis=1)
    if bits == 8:
        scales = largest / 127
    else:
        scales = np.maximum(np.linalg.norm(weight, axis=1) / _COLUMN_LENGTH, largest / 32_767)
    scales = np.maximum(scales, np.finfo(np.float32).tiny)
    integers = np.rint(weight / scales[:, None]).astype(np.int8 if per_word == 4 else np.int16)
    panels = integers.reshape(len(weight) // _PANEL, _PANEL, -1, per_word).swapaxes(1, 2)
    return {
        f"{name}.weights{bits}": np.ascontiguousarray(panels),
        f"{name}.scales": scales,
        f"{name}.totals": integers.sum(axis=1, dtype=np.int32),
        f"{name}.bias": bias,
    }


def _rotated(weight: np.ndarray) -> np.ndarray:
    """Undoes `kernels.to_8_bits`, which multiplies each block of inputs by a Hadamard matrix.

    That spreads an outlier over its block, where it would have left the rest a few levels of 256.
    """
    hadamard = np.ones((1, 1))
    while len(hadamard) < COLUMNS:
        hadamard = np.block([[hadamard, hadamard], [hadamard, -hadamard]])
    blocks = weight.reshape(-1, COLUMNS) @ hadamard / COLUMNS
    return blocks.reshape(weight.shape).astype(np.float32)
