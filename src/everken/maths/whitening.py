"""Class means under the inverse of a pooled scatter, and updating both at low rank."""

from dataclasses import dataclass, replace

import numpy as np

from everken.maths.arrays import outer_sum
from everken.maths.scatter import Inverse, Scatter, ridge_inverse

# From this many values on, class means are float32, which halves the time to score.
_LARGE = 2**20
_REFIT_FROM_RANK = 64
_STACKED_ROWS = 128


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
    buffer = np.zeros(((classes * 9 // 8 // _STACKED_ROWS + 1) * _STACKED_ROWS, dim), dtype)
    rows = np.subtract(mean, origin, out=buffer[:classes], casting="same_kind")
    lengths = squared_lengths(rows, inverse)
    return Whitening(ridge, inverse, origin, buffer, lengths, np.zeros(dim), np.zeros(classes))


def squared_lengths(rows: np.ndarray, inverse: Inverse) -> np.ndarray:
    return np.einsum("cd,cd->c", rows @ inverse.astype(rows.dtype), rows).astype(np.float64)


def low_rank_update(
    old: Whitening, mean: np.ndarray, changed: np.ndarray, gain: np.ndarray
) -> Whitening | None:
    """The whitening once the scatter has grown by gainᵀ gain, and the `changed` rows of `mean`
    have moved or been appended. None where starting afresh is needed or as quick.

    The buffer is reused, so `old` must not be used again.
    """
    classes, dim = mean.shape
    dense = isinstance(old.inverse, np.ndarray)
    if not dense or len(gain) >= _REFIT_FROM_RANK or classes > len(old.buffer):
        return None
    # Woodbury's identity: (A + GᵀG)⁻¹ = A⁻¹ − A⁻¹Gᵀ(I + GA⁻¹Gᵀ)⁻¹GA⁻¹ = A⁻¹ − loss lossᵀ.
    half = old.inverse @ gain.T
    loss = np.linalg.solve(np.linalg.cholesky(np.eye(len(gain)) + gain @ half), half.T).T
    inverse, moved = old.inverse - outer_sum(loss.T), mean[changed] - old.origin
    total = old.total - old.buffer[changed].sum(axis=0, dtype=np.float64) + moved.sum(axis=0)
    old.buffer[changed] = moved
    columns = np.column_stack([inverse @ (total / classes), loss])
    # BLAS copies a large matrix before it multiplies, and takes a stack of small ones as is.
    stacked = old.buffer.reshape(-1, _STACKED_ROWS, dim)[: -(-classes // _STACKED_ROWS)]
    products = (stacked @ columns.astype(stacked.dtype)).reshape(-1, columns.shape[1])[:classes]
    lengths = np.pad(old.lengths, (0, classes - len(old.lengths)))
    lengths -= np.einsum("cr,cr->c", products[:, 1:], products[:, 1:])
    lengths[changed] = np.einsum("cd,cd->c", moved @ inverse, moved)
    towards = products[:, 0].astype(np.float64)
    return replace(old, inverse=inverse, lengths=lengths, total=total, towards=towards)
