"""Classes' vectors under the inverse of a pooled scatter, updated after a small change.

Each class has K vectors: its mean, and perhaps its name. Their products under the inverse cost
C × D × D afresh, and C × D × R once the scatter has changed by a matrix of rank R.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from everken.maths.arrays import Array
from everken.maths.patched import Patched, sources_of
from everken.maths.scatter import Inverse, Scatter, ridge_inverse

# From this many values on, rows are float32, which halves the time to score.
_LARGE = 2**20
_MOST_RANK, _SPARE_PROBES = 64, 4
# Each update adds rounding error, which starting afresh clears.
_MOST_UPDATES = 256
# Differences of the scatter below this share of the ridge are rounding error.
_NEGLIGIBLE = 1e-9
# Taking out nearly all of the scatter in some direction would magnify rounding error.
_LEAST_LEFT = 1e-2


class Whitening(NamedTuple):
    origin: np.ndarray
    """[K, 1, D]"""
    rows: np.ndarray
    """[K, C, D], measured from the origin."""
    inverse: Inverse
    """(scatter + ridge I)⁻¹"""
    gram: np.ndarray
    """[K, K, C]: the products of each class's rows with each other, under the inverse."""
    scatter: Scatter
    ridge: float
    ids: np.ndarray | None
    """Those of the means, if they were `Patched`."""
    updates: int = 0

    def gram_about(self, points: np.ndarray) -> np.ndarray:
        """As it would be if the rows were measured from `points` [K, D]."""
        rows, pulled = self.rows, points @ self.inverse
        towards = np.array([rows @ one.astype(rows.dtype) for one in pulled])
        return self.gram - towards - towards.swapaxes(0, 1) + (pulled @ points.T)[..., None]


def whiten(
    parts: Sequence[Array], scatter: Scatter, ridge: float, earlier: Whitening | None = None
) -> Whitening:
    """Of the means, and perhaps the names. An `earlier` one may save work, and stays usable."""
    dtype = np.float32 if np.prod(parts[0].shape) >= _LARGE else np.float64
    ids = parts[0].ids if isinstance(parts[0], Patched) else None
    alike = earlier and (earlier.ridge, earlier.rows.dtype) == (ridge, dtype)
    if earlier and ids is not None and alike and (updated := _updated(earlier, parts, scatter)):
        return updated
    arrays, rows = [part[:] for part in parts], np.empty((len(parts), *parts[0].shape), dtype)
    origin = np.array([array.mean(axis=0, keepdims=True) for array in arrays])
    for array, centre, out in zip(arrays, origin, rows, strict=True):
        np.subtract(array, centre, out=out, casting="same_kind")
    inverse = ridge_inverse(scatter, ridge)
    return Whitening(origin, rows, inverse, _gram(rows, inverse), scatter, ridge, ids)


def _updated(old: Whitening, parts: Sequence[Patched], scatter: Scatter) -> Whitening | None:
    """None where starting afresh is needed, or as quick."""
    # An origin that forgotten classes have left far behind would cost precision.
    is_far = np.sum(old.origin[0] ** 2) > 4 * parts[0].totals[:, 1].max()
    if old.ids is None or is_far or len(old.rows) != len(parts) or old.updates >= _MOST_UPDATES:
        return None
    if (change := _inverse_change(old, scatter)) is None:
        return None
    (lost, signs), sources = change, sources_of(parts[0].ids, old.ids)
    inverse, fresh = old.inverse - (lost * signs) @ lost.T, np.flatnonzero(sources < 0)
    rows = old.rows.take(sources, axis=1)
    rows[:, fresh] = np.array([part[fresh] for part in parts]) - old.origin
    along = rows @ lost.astype(rows.dtype)
    gram = old.gram[..., sources] - (along[:, None] * along) @ signs
    gram[..., fresh] = _gram(rows[:, fresh], inverse)
    ids, updates = parts[0].ids, old.updates + 1
    return Whitening(old.origin, rows, inverse, gram, scatter, old.ridge, ids, updates)


def _gram(rows: np.ndarray, inverse: Inverse) -> np.ndarray:
    return np.einsum("kcd,lcd->klc", rows @ inverse.astype(rows.dtype), rows).astype(np.float64)


def _inverse_change(old: Whitening, scatter: Scatter) -> tuple[np.ndarray, np.ndarray] | None:
    """L and signs s such that the inverse falls by L diag(s) Lᵀ. None if its rank is high."""
    if not (isinstance(scatter, np.ndarray) and isinstance(old.scatter, np.ndarray)):
        return None
    if (factors := signed_factors(scatter - old.scatter, _NEGLIGIBLE * old.ridge)) is None:
        return None
    # Woodbury's identity: (A + GᵀsG)⁻¹ = A⁻¹ − A⁻¹Gᵀ(s + GA⁻¹Gᵀ)⁻¹GA⁻¹.
    gain, signs = factors
    half = old.inverse @ gain.T
    values, axes = np.linalg.eigh(np.diag(signs) + gain @ half)
    if (np.abs(values) < _LEAST_LEFT).any():
        return None
    return half @ axes / np.sqrt(np.abs(values)), np.sign(values)


def signed_factors(matrix: np.ndarray, negligible: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Rows G and signs s such that a symmetric matrix is Gᵀ diag(s) G. None if its rank is high.

    Its products with a few more random vectors than its rank span all of its range.
    """
    dim = len(matrix)
    for probes in (_MOST_RANK // 4, _MOST_RANK):
        basis, _ = np.linalg.qr(matrix @ np.random.default_rng(0).normal(size=(dim, probes)))
        values, axes = np.linalg.eigh(basis.T @ matrix @ basis)
        kept = np.abs(values) > negligible
        if probes >= dim or np.count_nonzero(kept) <= probes - _SPARE_PROBES:
            return (basis @ axes[:, kept] * np.sqrt(np.abs(values[kept]))).T, np.sign(values[kept])
    return None
