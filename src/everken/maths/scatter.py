"""The within-class scatter as a dense matrix or, while examples are few, within their span.

N examples of width D span at most N directions. Working there costs N²D, where a dense matrix
costs D³ and holds D² values. Each function here takes either form.
"""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from everken.maths.arrays import Array, like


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
        return cls(basis.T, triangle @ triangle.T, np.zeros(rows.shape[1]))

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
        return np.linalg.inv(scatter + ridge * np.eye(len(scatter)))
    # Outside the span there is only the ridge, so the core holds what differs from that inside.
    core = ridge_inverse(scatter.core, ridge) - np.eye(len(scatter.core)) / ridge
    return FactoredInverse(scatter.basis, core, 1 / (scatter.diagonal + ridge))


def plus_outer(scatter: Scatter, rows: np.ndarray) -> Scatter:
    """scatter + rowsᵀ rows."""
    if isinstance(scatter, np.ndarray):
        return scatter + rows.T @ rows
    assert not scatter.diagonal.any()
    basis, triangle = np.linalg.qr(np.concatenate([scatter.basis, rows]).T)
    old, new = np.split(triangle, [len(scatter.basis)], axis=1)
    return replace(scatter, basis=basis.T, core=old @ scatter.core @ old.T + new @ new.T)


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
