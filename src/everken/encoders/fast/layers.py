"""A transformer's layers over NumPy arrays. Each call keeps to one core.

Sequences lie one after another in float32 [rows, width], without padding. `starts` has each one's
first row, and then the number of rows. No sequence's result depends on another's.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from everken.encoders.fast import attention, kernels
from everken.encoders.fast.instructions import Instructions
from everken.encoders.fast.jit import LANES, Kernel
from everken.encoders.fast.packing import COLUMNS, Weights
from everken.encoders.fast.pieces import tile_vectors
from everken.forking import ForkSafeLock

_CACHE_LINE = 64
_compiling = ForkSafeLock()
_compile = cache(Kernel)


class Layers:
    def __init__(self, weights: Weights, instructions: Instructions) -> None:
        self.weights, self.instructions = weights, instructions

    def normalise(self, name: str, x: np.ndarray, eps: float) -> np.ndarray:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        _require(x, (len(x), len(gain)))
        out = _aligned(x.shape)
        self._kernel(kernels.normalise)(x, gain, bias, out, *x.shape, eps)
        return out

    def linear(
        self,
        name: str,
        x: np.ndarray,
        activation: str | None = None,
        add_to: np.ndarray | None = None,
    ) -> np.ndarray:
        in_8_bits = f"{name}.weights8" in self.weights
        weights = self.weights[f"{name}.weights{8 if in_8_bits else 16}"]
        panels, words, _, per_word = weights.shape
        rows, columns = len(x), panels * LANES
        out = _aligned((rows, columns)) if add_to is None else add_to
        _require(x, (rows, words * per_word))
        _require(out, (rows, columns))

        integers = _aligned((rows, words))
        steps, zeros = np.empty(rows, np.float32), np.zeros(rows, np.int32)
        if in_8_bits:
            quantise = self._kernel(kernels.to_8_bits, per_word=per_word)
            quantise(x, integers, steps, zeros, _aligned(x.shape[1:]), *x.shape)
        else:
            self._kernel(kernels.to_16_bits)(x, integers, steps, *x.shape)

        finish = (activation or "store") if add_to is None else "add"
        multiply = self._kernel(
            kernels.multiply, instructions=self.instructions, per_word=per_word, finish=finish
        )
        by_column = (self.weights[f"{name}.{part}"] for part in ("scales", "totals", "bias"))
        multiply(integers, steps, zeros, weights, *by_column, out, rows, words, columns)
        return out

    def attend(self, qkv: np.ndarray, starts: np.ndarray, heads: int) -> np.ndarray:
        width = qkv.shape[1] // 3
        head_width = width // heads
        _require(qkv, (starts[-1], 3 * heads * (head_width - head_width % LANES)))
        vectors = math.gcd(2, tile_vectors(self.instructions), head_width // LANES)
        longest = np.diff(starts).max() + 2 * COLUMNS
        room = _aligned((5, longest - longest % COLUMNS, head_width // 2))
        room[1].fill(0)  # the padding's steps are multiplied too, and denormals would slow that
        out = _aligned((len(qkv), width))
        attend = self._kernel(
            attention.attend, instructions=self.instructions, head_width=head_width, vectors=vectors
        )
        attend(qkv, out, starts, *room, len(starts) - 1, width)
        return out

    def _kernel(self, write: Callable[..., None], **fixed: Any) -> Kernel:
        with _compiling:
            return _compile(write, self.instructions, **fixed)


def starts_of(lengths: Any) -> np.ndarray:
    if not len(lengths) or min(lengths) < 1:
        raise ValueError("there is nothing to encode")
    return np.cumsum([0, *lengths], dtype=np.int64)


def _require(x: np.ndarray, shape: tuple[int, int]) -> None:
    """A kernel trusts its arguments, and would run past the end of a smaller array."""
    fits = x.shape == shape and len(x) and not shape[1] % COLUMNS
    if not (fits and x.dtype == np.float32 and x.flags.c_contiguous):
        raise ValueError(f"a layer needs float32 {shape}, and got {x.dtype} {x.shape}")


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Empty float32. A vector that straddles two cache lines costs two loads."""
    room = np.empty(4 * math.prod(shape) + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, np.float32, room, -room.ctypes.data % _CACHE_LINE)
