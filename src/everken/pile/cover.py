"""Choosing the items that best cover a pile: greedy facility location."""

import heapq

import numpy as np


def greedy_cover(similarity: np.ndarray, covered: np.ndarray, count: int) -> list[int]:
    """Up to `count` rows of `similarity` [candidates, items], best first.

    An item is covered as well as its most similar chosen row, or by `covered` [items] if that
    is more. Each pick most raises the total. A row's gain can only fall as others are chosen, so
    only the row on top of the queue is ever measured again (Minoux's lazy greedy).
    """
    covered = covered.copy()

    def gain(row: int) -> float:
        return float(np.maximum(similarity[row] - covered, 0).sum())

    queue = [(-gain(row), row) for row in range(len(similarity))]
    heapq.heapify(queue)
    chosen: list[int] = []
    while queue and len(chosen) < count:
        _, row = heapq.heappop(queue)
        entry = (-gain(row), row)
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        else:
            chosen.append(row)
            np.maximum(covered, similarity[row], out=covered)
    return chosen
