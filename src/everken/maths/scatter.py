"""The within-class scatter as a dense matrix or, while examples are few, within their span.

N examples of width D span at most N directions. Working there costs N²D, where a dense matrix
costs D³ and holds D² values. Each function here takes either form.
"""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from everken.maths.arrays import Array, like

_SMALL_BLOCK = 48


@dataclass(frozen=True)
class FactoredScatter:
    """The matrix basisᵀ core basis + diag(diagonal), of which one term at most is not zero."""

    basis: np.ndarray
    """Orthonormal rows [K, D]."""
    core: np.ndarray
    diagonal: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "FactoredScatter":
        """rowsᵀ rows."""
        basis, triangle = np.linalg.qr(rows.T)
        # Along its own axes, since the triangle would give the rows away in an exported model.
        values, axes = np.linalg.eigh(triangle @ triangle.T)
        return cls((basis @ axes).T, np.diag(values), np.zeros(rows.shape[1]))

    def trace(self) -> float:
        return float(self.core.trace() + self.diagonal.sum())


class FactoredInverse(FactoredScatter):
    """The same sum, where both terms count. Use it as `rows @ inverse`, as a dense one would be."""

    __array_ufunc__ = None  # so that NumPy leaves `@` to this class

    def __rmatmul__(self, rows: Array) -> Array:
        product = rows * like(rows, self.diagonal)
        if not len(self.basis):
            return product
        within = rows @ like(rows, self.basis.T) @ like(rows, self.core)
        return product + within @ like(rows, self.basis)

    def __rmul__(self, factor: float) -> "FactoredInverse":
        return replace(self, core=factor * self.core, diagonal=factor * self.diagonal)

    def astype(self, dtype: np.dtype) -> "FactoredInverse":
        parts = (self.basis, self.core, self.diagonal)
        return FactoredInverse(*(part.astype(dtype, copy=False) for part in parts))


Scatter: TypeAlias = np.ndarray | FactoredScatter
Inverse: TypeAlias = np.ndarray | FactoredInverse


def ridge_inverse(scatter: Scatter, ridge: float) -> Inverse:
    """(scatter + ridge I)⁻¹."""
    if isinstance(scatter, np.ndarray):
        return _symmetric_inverse(scatter + ridge * np.eye(len(scatter)))
    # Outside the span there is only the ridge, so the core holds what differs from that inside.
    identity = np.eye(len(scatter.core))
    core = _symmetric_inverse(scatter.core + ridge * identity) - identity / ridge
    return FactoredInverse(scatter.basis, core, 1 / (scatter.diagonal + ridge))


def _symmetric_inverse(matrix: np.ndarray) -> np.ndarray:
    """By Cholesky's factor, which is quicker. SciPy has this, but is slow to import."""
    try:
        root = _triangular_inverse(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:  # a huge example's rounding error can outweigh the ridge
        return np.linalg.inv(matrix)
    return root.T @ root


def _triangular_inverse(lower: np.ndarray) -> np.ndarray:
    if len(lower) <= _SMALL_BLOCK:
        return np.linalg.inv(lower)
    half, inverse = len(lower) // 2, np.zeros_like(lower)
    inverse[:half, :half] = first = _triangular_inverse(lower[:half, :half])
    inverse[half:, half:] = second = _triangular_inverse(lower[half:, half:])
    inverse[half:, :half] = -second @ (lower[half:, :half] @ first)
    return inverse


def minus_outer(scatter: Scatter, rows: np.ndarray) -> Scatter:
    """scatter − rowsᵀ rows, for rows that are part of it and so lie in its span."""
    if isinstance(scatter, np.ndarray):
        return scatter - rows.T @ rows
    within = rows @ scatter.basis.T
    return replace(scatter, core=scatter.core - within.T @ within)


def diagonal_like(scatter: Scatter, diagonal: np.ndarray) -> Scatter:
    """A diagonal matrix, in the form of `scatter`."""
    if isinstance(scatter, np.ndarray):
        return np.diag(diagonal)
    return FactoredScatter(scatter.basis[:0], scatter.core[:0, :0], diagonal)
