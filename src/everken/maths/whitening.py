"""Class means under the inverse of a pooled scatter."""

from dataclasses import dataclass

import numpy as np

from everken.maths.scatter import Inverse, Scatter, ridge_inverse

# From this many values on, class means are float32, which halves the time to score.
_LARGE = 2**20
STACKED_ROWS = 128


@dataclass(frozen=True)
class Whitening:
    """The costly part of the pooled head's fit."""

    ridge: float
    inverse: Inverse
    """(S + ridge I)⁻¹."""
    origin: np.ndarray
    buffer: np.ndarray
    """Class means less `origin`, with spare rows for classes to come."""
    lengths: np.ndarray
    """Each row's squared length under `inverse`."""
    total: np.ndarray
    """The sum of the rows."""
    towards: np.ndarray
    """Each row's product with the mean row, under `inverse`."""


def whiten(mean: np.ndarray, scatter: Scatter, ridge: float) -> Whitening:
    classes, dim = mean.shape
    origin, inverse = mean.mean(axis=0), ridge_inverse(scatter, ridge)
    dtype = np.float32 if mean.size >= _LARGE else np.float64
    buffer = np.zeros(((classes * 9 // 8 // STACKED_ROWS + 1) * STACKED_ROWS, dim), dtype)
    rows = np.subtract(mean, origin, out=buffer[:classes], casting="same_kind")
    lengths = squared_lengths(rows, inverse)
    return Whitening(ridge, inverse, origin, buffer, lengths, np.zeros(dim), np.zeros(classes))


def squared_lengths(rows: np.ndarray, inverse: Inverse) -> np.ndarray:
    return np.einsum("cd,cd->c", rows @ inverse.astype(rows.dtype), rows).astype(np.float64)
