"""How alike two items of a pile are."""

from collections.abc import Sequence

import numpy as np

from everken.maths.arrays import unit_rows
from everken.maths.moments import scatter_rows
from everken.maths.neighbours import nearest

_RIDGE, _WHITENED_AXES = 1.5, 256
_DENOISING_NEIGHBOURS = 3


class Directions:
    """Maps embeddings to unit rows whose products measure likeness.

    They are centred on the pile. Then each direction in which the examples of a class vary, such
    as lighting or phrasing, is shrunk as the pooled head shrinks it.
    """

    def __init__(self, pile: np.ndarray, examples: np.ndarray, labels: Sequence[str]) -> None:
        self.centre = pile.mean(axis=0, dtype=np.float64)
        self.axes, self.shrinkage = np.empty((0, pile.shape[1]), np.float32), np.empty(0, "f4")
        residuals = scatter_rows(examples, np.unique(list(labels), return_inverse=True)[1])
        if residuals.any():
            _, lengths, axes = np.linalg.svd(residuals, full_matrices=False)
            ridge = _RIDGE * np.sum(lengths**2) / len(residuals)
            shrinkage = 1 - np.sqrt(ridge / (ridge + lengths**2))
            self.axes = axes[:_WHITENED_AXES].astype(np.float32)
            self.shrinkage = shrinkage[:_WHITENED_AXES].astype(np.float32)

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        points = unit_rows(embeddings - self.centre).astype(np.float32)
        return unit_rows(points - (points @ self.axes.T * self.shrinkage) @ self.axes)


def neighbours(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The cosines and row numbers of each unit row's nearest others, both [N, up to `count`]."""
    rows = nearest(points, points, count, among="others")
    return np.einsum("nd,nkd->nk", points, points[rows]), rows


def denoised(points: np.ndarray) -> np.ndarray:
    """Each row averaged with its nearest, which mostly share its class but not its noise.

    They count by their likeness, so that a rare class is not absorbed by its distant neighbours.
    """
    cosines, rows = neighbours(points, _DENOISING_NEIGHBOURS)
    return unit_rows(points + np.einsum("nk,nkd->nd", np.maximum(cosines, 0), points[rows]))
