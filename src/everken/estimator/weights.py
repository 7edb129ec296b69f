"""Sample weights as numbers of repeats, which every head and the calibration understand."""

import zlib
from typing import Any

import numpy as np

MOST_VALUES = 2**28


def repeats(X: np.ndarray, y: np.ndarray, sample_weight: Any) -> np.ndarray:
    weights = np.asarray(sample_weight, np.float64)
    weights = np.full(len(X), weights) if weights.ndim == 0 else weights
    if weights.shape != (len(X),) or not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError(f"sample_weight must be {len(X)} numbers, none of them negative")
    if not weights.any():
        raise ValueError("sample_weight must have at least one weight that is not zero")
    # Heads take all classes as equally likely, so a light class loses nothing by this.
    _, numbers = np.unique(y, return_inverse=True)
    means = np.bincount(numbers, weights) / np.maximum(np.bincount(numbers, weights > 0), 1)
    weights = weights / np.where(means > 0, np.minimum(means, 1), 1)[numbers]
    if weights.sum() * X.shape[1] > max(MOST_VALUES, 2 * X.size):
        raise ValueError(f"sample_weight adds up to {weights.sum():,.0f} rows; scale it down")
    chances = np.array([zlib.crc32(row.tobytes()) for row in X]) / 2**32
    return np.floor(weights.round(9) + chances).astype(int)
