"""Ridge regression on random Fourier features (Rahimi and Recht, 2007).

With standard normal columns in W, the products of φ(x) = (cos xW, sin xW) / √(columns) tend to the
Gaussian kernel exp(−‖a − b‖² / 2). Unlike that kernel's regression, this one keeps no example.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from everken.maths.arrays import Array, blocks, like, namespace


@lru_cache(4)
def _directions(dim: int, count: int, dtype: type) -> np.ndarray:
    # Stored weights depend on these, and NumPy promises never to change this generator's stream.
    return np.random.RandomState(0).standard_normal((dim, count)).astype(dtype, copy=False)


def features(x: Array, width: int) -> Array:
    """φ(x) as [N, width]."""
    xp, dtype = namespace(x), x.dtype.type if isinstance(x, np.ndarray) else np.float32
    angles = x @ like(x, _directions(x.shape[1], width // 2, dtype))
    return xp.concat([xp.cos(angles), xp.sin(angles)], axis=-1) * (2 / width) ** 0.5


def ridge_weights(
    x: np.ndarray,
    targets: Callable[[slice], np.ndarray],
    importance: np.ndarray,
    ridge: float,
    width: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The w [width, K] that minimises Σ importance ‖φ(x) w − target‖² + ridge ‖w‖², and [K] how
    much of each target it explains: Σ importance × target × φ(x) w.

    `targets` gives those of some rows. The costly products are float32, but no target enters them,
    so the answer is as exact in its targets as float64 is.
    """
    roots = np.sqrt(importance, dtype=np.float32)[:, None]
    if len(x) < width:  # the same answer, from the smaller of the two Gram matrices
        rows = features(x.astype(np.float32), width) * roots
        wanted = roots * targets(slice(None))
        dual = _solved(rows @ rows.T, ridge, wanted)
        return _transposed_times(rows, dual), np.sum(wanted * (wanted - ridge * dual), axis=0)
    gram, products = np.zeros((width, width)), np.zeros(())
    for some in blocks(len(x), width, 2**23):
        rows = features(x[some].astype(np.float32), width) * roots[some]
        gram += rows.T @ rows
        products = products + _transposed_times(rows, roots[some] * targets(some))
    weights = _solved(gram, ridge, products)
    return weights, np.sum(weights * products, axis=0)


def _transposed_times(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """rowsᵀ columns in float64. `rows.T @ columns` would spend longer on transposing."""
    return np.ascontiguousarray((columns.T @ rows.astype(np.float64)).T)


def _solved(gram: np.ndarray, ridge: float, right: np.ndarray) -> np.ndarray:
    gram = gram.astype(np.float64, copy=False)
    gram[np.diag_indices(len(gram))] += ridge
    return np.linalg.solve(gram.T, right)  # symmetric, and LAPACK reads by column
