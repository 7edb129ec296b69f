"""How alike two items of a pile are."""

from collections.abc import Sequence

import numpy as np

_RIDGE, _WHITENED_AXES = 1.5, 256
_COSINES_AT_ONCE = 2**22
_DENOISING_NEIGHBOURS = 3


class Directions:
    """Maps embeddings to unit rows whose products measure likeness.

    They are centred on the pile. Then each direction in which the examples of a class vary, such
    as lighting or phrasing, is shrunk as the pooled head shrinks it.
    """

    def __init__(self, pile: np.ndarray, examples: np.ndarray, labels: Sequence[str]) -> None:
        self.centre = pile.mean(axis=0, dtype=np.float64)
        self.axes, self.shrinkage = np.empty((0, pile.shape[1]), np.float32), np.empty(0, "f4")
        residuals, freedom = _residuals(examples, labels)
        if residuals.any():
            _, lengths, axes = np.linalg.svd(residuals, full_matrices=False)
            ridge = _RIDGE * np.sum(lengths**2) / freedom
            shrinkage = 1 - np.sqrt(ridge / (ridge + lengths**2))
            self.axes = axes[:_WHITENED_AXES].astype(np.float32)
            self.shrinkage = shrinkage[:_WHITENED_AXES].astype(np.float32)

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        points = unit_rows(embeddings - self.centre).astype(np.float32)
        return unit_rows(points - (points @ self.axes.T * self.shrinkage) @ self.axes)


def _residuals(examples: np.ndarray, labels: Sequence[str]) -> tuple[np.ndarray, int]:
    """Each example less its class's mean, and their degrees of freedom."""
    _, numbers, counts = np.unique(list(labels), return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), examples.shape[1]))
    np.add.at(sums, numbers, examples)
    residuals = examples - (sums / counts[:, None])[numbers]
    return residuals[counts[numbers] > 1], len(numbers) - len(counts)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def neighbours(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The cosines and row numbers of each unit row's nearest others, both [N, up to `count`]."""
    if len(points) == 1:
        return np.empty((1, 0), points.dtype), np.empty((1, 0), int)
    count, step = min(count, len(points) - 1), max(1, _COSINES_AT_ONCE // len(points))
    found = [_nearest(points, first, step, count) for first in range(0, len(points), step)]
    cosines, rows = zip(*found, strict=True)
    return np.concatenate(cosines), np.concatenate(rows)


def _nearest(points: np.ndarray, first: int, size: int, count: int) -> tuple[np.ndarray, ...]:
    """`neighbours` for one block of rows, the nearest first."""
    cosines = np.clip(points[first : first + size] @ points.T, -1, 1)
    np.fill_diagonal(cosines[:, first:], -np.inf)
    rows = np.argpartition(-cosines, count - 1)[:, :count]
    order = np.argsort(-np.take_along_axis(cosines, rows, 1), kind="stable")
    rows = np.take_along_axis(rows, order, 1)
    return np.take_along_axis(cosines, rows, 1), rows


def denoised(points: np.ndarray) -> np.ndarray:
    """Each row averaged with its nearest, which mostly share its class but not its noise.

    They count by their likeness, so that a rare class is not absorbed by its distant neighbours.
    """
    cosines, nearest = neighbours(points, _DENOISING_NEIGHBOURS)
    return unit_rows(points + np.einsum("nk,nkd->nd", np.maximum(cosines, 0), points[nearest]))
