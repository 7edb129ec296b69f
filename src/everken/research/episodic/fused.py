"""Student-t log sums in one compiled loop, with one logarithm per product of many terms."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit

from everken.maths.cores import thread_count
from everken.maths.normal_gamma import StudentT

_TERMS_PER_LOG = 512
_QUERIES_PER_BLOCK = 32


# Reassociation lets the product vectorise; full fast-math would hide its overflow.
@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _log_product(z: np.ndarray, mean: np.ndarray, sharpness: np.ndarray) -> float:
    product = 1.0
    for j in range(len(z)):
        gap = z[j] - mean[j]
        product *= 1.0 + gap * gap * sharpness[j]
    if product < math.inf:
        return math.log(product)
    total = 0.0
    for j in range(len(z)):
        gap = z[j] - mean[j]
        total += math.log1p(gap * gap * sharpness[j])
    return total


@njit(nogil=True, cache=True)
def _fill(z: np.ndarray, mean: np.ndarray, sharpness: np.ndarray, sums: np.ndarray) -> None:
    for c in range(len(mean)):
        for first in range(0, z.shape[1], _TERMS_PER_LOG):
            last = first + _TERMS_PER_LOG
            centre, weight = mean[c, first:last], sharpness[c, first:last]
            for n in range(len(z)):
                sums[n, c] += _log_product(z[n, first:last], centre, weight)


def log_density(density: StudentT, z: np.ndarray) -> np.ndarray:
    """`density.log_density(z)`, about ten times as fast."""
    return density.constant - density.power * fused_log_sums(z, density.mean, density.sharpness)


def fused_log_sums(z: np.ndarray, mean: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    """`normal_gamma.log_sums` for [N, D] queries, needing no memory beyond its result."""
    mean, sharpness = (np.ascontiguousarray(part, np.float64) for part in (mean, sharpness))
    sums = np.zeros((len(z), len(mean)))

    def fill(first: int) -> None:
        rows = slice(first, first + _QUERIES_PER_BLOCK)
        _fill(np.ascontiguousarray(z[rows], np.float64), mean, sharpness, sums[rows])

    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(fill, range(0, len(z), _QUERIES_PER_BLOCK)))
    return sums
