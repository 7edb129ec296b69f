"""Scoring many embeddings against many classes, without ever holding all of the scores."""

from collections.abc import Callable
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np

from everken.heads.base import Scored, Scorer
from everken.heads.pooled import Pooled
from everken.maths.cores import on_all_cores

T = TypeVar("T")
Reduce = Callable[[slice, Scored], T]
"""From some of the rows and their scores, to the little that is wanted of them."""

# A matrix product is quickest in large blocks, and what follows it in pieces that fit the cache.
_SCORES_PER_BLOCK, _SCORES_PER_PIECE = 5 * 2**20, 2**18
_LEAST_BLOCK = 256


def reduced_scores(scorer: Scorer, z: np.ndarray, classes: int, reduce: Reduce[T]) -> list[T]:
    """`reduce` of each piece of `z`, in order. It may run in several threads at once."""
    if not isinstance(scorer, Pooled):
        cuts = _slices(slice(0, len(z)), max(32, 8 * _SCORES_PER_PIECE // classes))
        return [reduce(rows, scorer(z[rows].astype(np.float64))) for rows in cuts]

    def reduced(block: slice) -> list[T]:
        queries = scorer.queries(z[block].astype(np.float64))
        products = queries.whitened @ scorer.rows.T
        return [
            reduce(
                slice(block.start + piece.start, block.start + piece.stop),
                scorer.scored(queries.pick(piece), products[piece]),
            )
            for piece in pieces(slice(0, len(products)), classes)
        ]

    return list(chain.from_iterable(on_all_cores(reduced, blocks(len(z), classes))))


def blocks(rows: int, classes: int) -> list[slice]:
    """One, or an even number of equal ones, which keeps two or more cores busy to the end."""
    step = int(np.clip(_SCORES_PER_BLOCK // classes, _LEAST_BLOCK, 16 * _LEAST_BLOCK))
    count = 1 if rows <= step else 2 * -(-rows // (2 * step))
    return [slice(*ends) for ends in pairwise(rows * n // count for n in range(count + 1))]


def pieces(block: slice, classes: int) -> list[slice]:
    return _slices(block, max(1, _SCORES_PER_PIECE // classes))


def _slices(block: slice, step: int) -> list[slice]:
    return [slice(n, min(n + step, block.stop)) for n in range(block.start, block.stop, step)]
