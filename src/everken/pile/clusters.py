"""Clustering a pile, to find candidates for new classes."""

import math

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from everken.maths.arrays import squared_distances, unit_rows
from everken.pile.geometry import denoised

SMALLEST_GROUP = 3
_CLUSTERS_PER_CLASS = 2
_SAME_THING = 0.8


def clusters(points: np.ndarray, classes: int) -> np.ndarray:
    """A cluster number for each unit row, by Ward's method.

    There are more clusters than classes, so that an untaught class can have its own.
    """
    wanted = max(_CLUSTERS_PER_CLASS * classes, 2 * math.isqrt(len(points)))
    wanted = min(wanted, len(points) // SMALLEST_GROUP)
    if wanted < 2:
        return np.zeros(len(points), int)
    smooth = denoised(points).astype(np.float64)
    distances = np.sqrt(squareform(squared_distances(smooth, smooth), checks=False).clip(min=0))
    return hierarchy.fcluster(hierarchy.ward(distances), wanted, "maxclust") - 1


def centres(points: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    sums = np.zeros((cluster.max() + 1, points.shape[1]), points.dtype)
    np.add.at(sums, cluster, points)
    return unit_rows(sums)


def joined(centres: np.ndarray) -> np.ndarray:
    """A group number for each cluster, shared by those that are pieces of one thing."""
    if len(centres) < 2:
        return np.zeros(len(centres), int)
    distances = squareform(np.maximum(1 - centres @ centres.T, 0), checks=False)
    return hierarchy.fcluster(hierarchy.average(distances), 1 - _SAME_THING, "distance") - 1
