"""The little that NumPy and torch must share for one formula to serve both."""

import math
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array or a torch tensor."""
# Finding one maximum takes a thirtieth of a partition's time.
_PICKED_ONE_BY_ONE = 16


def namespace(array: Array) -> Any:
    """The array API that `array` belongs to."""
    if isinstance(array, (np.ndarray, np.generic)):  # torch.compile cannot trace a union here
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def like(reference: Array, array: Array) -> Array:
    """`array` in the library of `reference`, so that a head fitted in NumPy can be traced."""
    if isinstance(array, np.ndarray) and not isinstance(reference, np.ndarray):
        import torch

        return torch.tensor(array, dtype=reference.dtype, device=reference.device)
    return array


def log_gamma(array: Array) -> Array:
    """ln Γ, which the array API lacks."""
    if not isinstance(array, np.ndarray):
        return array.lgamma()
    values, places = np.unique(array, return_inverse=True)
    return np.array([math.lgamma(value) for value in values])[places].reshape(array.shape)


def log_softmax(scores: Array) -> Array:
    """Log-probabilities along the last axis."""
    xp = namespace(scores)
    shifted = scores - xp.max(scores, axis=-1, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=-1, keepdims=True))


def squared_distances(points: Array, centres: Array) -> Array:
    """[..., N, D] against [..., C, D] gives [..., N, C], by one matrix product."""
    xp = namespace(points)
    # Measuring from the middle keeps a large common offset from cancelling.
    middle = xp.mean(centres, axis=-2, keepdims=True)
    points, centres = points - middle, centres - middle
    return (
        xp.sum(points * points, axis=-1)[..., :, None]
        - 2 * (points @ centres.mT)
        + xp.sum(centres * centres, axis=-1)[..., None, :]
    )


def lengths_of(rows: Array) -> Array:
    """Never quite 0, so that a row of zeros can be divided by its own."""
    return namespace(rows).sqrt((rows * rows).sum(-1)).clip(min=1e-12)


def cosines(rows: Array, directions: np.ndarray) -> Array:
    """[..., D] against unit rows [C, D] gives [..., C]."""
    return (rows / lengths_of(rows)[..., None]) @ like(rows, directions.T)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def blocks(rows: int, width: int, values: int = 2**21) -> list[slice]:
    """So many rows, cut so that `width` values for each take a few megabytes."""
    step = max(32, values // max(width, 1))
    return [slice(first, min(first + step, rows)) for first in range(0, rows, step)]


def best_columns(values: np.ndarray, count: int) -> np.ndarray:
    """Each row's `count` largest columns, largest first. Only those left out may be −∞."""
    if count == 1:
        return values.argmax(axis=1)[:, None]
    if count >= values.shape[1] // 4:
        return np.argsort(-values, axis=1, kind="stable")[:, :count]
    if count > _PICKED_ONE_BY_ONE:
        columns = np.sort(np.argpartition(values, -count, axis=1)[:, -count:], axis=1)
        order = np.argsort(-np.take_along_axis(values, columns, 1), axis=1, kind="stable")
        return np.take_along_axis(columns, order, 1)
    rest, rows = values.copy(), np.arange(len(values))
    columns = np.empty((len(values), count), int)
    for place in range(count):
        columns[:, place] = best = rest.argmax(axis=1)
        rest[rows, best] = -np.inf
    return columns


def outer_sum(rows: np.ndarray) -> np.ndarray:
    """rowsᵀ rows for a few rows. The copy avoids NumPy's symmetric path, here thrice as slow."""
    return rows.T @ rows.copy()


def log_sum_exp(scores: Array) -> Array:
    """ln Σ exp along the last axis."""
    xp = namespace(scores)
    largest = xp.max(scores, axis=-1)
    return largest + xp.log(xp.sum(xp.exp(scores - largest[..., None]), axis=-1))


def ranks_in_class(labels: np.ndarray | list[str]) -> np.ndarray:
    """0 for each class's first example, 1 for its second, and so on."""
    y = np.asarray(labels)
    order, rank = np.argsort(y, kind="stable"), np.empty(len(y), int)
    rank[order] = np.arange(len(y)) - np.searchsorted(y[order], y[order])
    return rank
