"""Exact nearest-neighbour search, by matrix products."""

from typing import Literal

import numpy as np

from everken.maths.arrays import best_columns, blocks


def nearest(
    queries: np.ndarray,
    points: np.ndarray,
    count: int = 1,
    among: Literal["all", "others", "earlier"] = "all",
) -> np.ndarray:
    """[N, count]: the row numbers of each query's nearest `points`, the nearest first.

    Where the queries are the points themselves, each may look `among` the others or those before
    it. The first has none before it, and finds itself.
    """
    half_lengths, found = np.einsum("nd,nd->n", points, points) / 2, []
    count = min(count, len(points) - (among == "others"))
    for rows in blocks(len(queries), len(points)):
        searched = slice(rows.stop if among == "earlier" else None)
        nearness = queries[rows] @ points[searched].T - half_lengths[searched]
        if among != "all":
            hidden = (np.tri if among == "earlier" else np.eye)(len(nearness), dtype=bool).T
            nearness[:, rows][hidden] = -np.inf
        found.append(best_columns(nearness, count))
    return np.concatenate(found)
