"""Finding examples that nearly repeat another, in time that grows about as their number does."""

from collections.abc import Iterable, Iterator

import numpy as np

from everken.maths.moments import moments_of, usual_variance

_DUPLICATE = 0.1
# While no class has two examples, the only yardstick is the far larger distance between classes.
_DUPLICATE_AMONG_CLASSES = 0.005
# Beyond this many rows, comparing within cells, in fewer dimensions, replaces comparing all pairs.
_ALL_PAIRS_UP_TO = 8192
_ROUNDS, _CELL_ROWS, _DIMENSIONS = 12, 192, 64
_BLOCK = 256
_SELF_OR_LATER = np.triu(np.ones((_BLOCK, _BLOCK), bool))


def near_pairs(z: np.ndarray, y: np.ndarray) -> Iterator[tuple[float, int, int]]:
    """Each example with its nearest earlier one, where that is very near, and their distance."""
    if len(z) < 2:
        return
    centred = (z - z.mean(axis=0, dtype=np.float64)).astype(np.float32)
    spread, limit = 2 * usual_variance(moments_of(z, y, y.max() + 1)) * z.shape[1], _DUPLICATE
    if not spread:
        spread = float(np.einsum("nd,nd->n", centred, centred).mean()) or 1.0
        limit = _DUPLICATE_AMONG_CLASSES
    if len(z) <= _ALL_PAIRS_UP_TO:
        earlier = _nearest_earlier(centred, [np.arange(len(z))])
    else:
        rng = np.random.default_rng(0)
        if z.shape[1] > _DIMENSIONS:  # a random projection keeps near things near
            basis, _ = np.linalg.qr(rng.normal(size=(z.shape[1], _DIMENSIONS)))
            centred = centred @ basis.astype(np.float32)
        earlier = _nearest_earlier(centred, _cells(centred, rng))
    relative = np.linalg.norm(z[1:] - z[earlier[1:]], axis=1) / np.sqrt(spread)
    for n in np.flatnonzero(relative**2 < limit).tolist():
        yield float(relative[n]), int(earlier[n + 1]), n + 1


def _nearest_earlier(centred: np.ndarray, cells: Iterable[np.ndarray]) -> np.ndarray:
    """For each row, the nearest earlier one that shares a cell with it, or else the first."""
    half_lengths = np.einsum("nd,nd->n", centred, centred) / 2
    earlier, nearness = np.zeros(len(centred), int), np.full(len(centred), -np.inf, np.float32)
    for cell in cells:
        rows, halves = centred[cell], half_lengths[cell]
        for first in range(1, len(cell), _BLOCK):
            last = min(first + _BLOCK, len(cell))
            near = rows[first:last] @ rows[:last].T
            near -= halves[:last]
            size = last - first
            np.copyto(near[:, first:], -np.inf, where=_SELF_OR_LATER[:size, :size])
            best, later = near.argmax(axis=1), cell[first:last]
            found = near[np.arange(len(best)), best]
            better = found > nearness[later]
            earlier[later[better]], nearness[later[better]] = cell[best[better]], found[better]
    return earlier


def _cells(centred: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Groups of rows, each in rising order, such that very near rows nearly always share one.

    Each round draws some rows as centres, and gives every row to the centre nearest in direction.
    """
    count = len(centred)
    for _ in range(_ROUNDS):
        centres = centred[rng.choice(count, count // _CELL_ROWS, replace=False)]
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + np.float32(1e-30)
        blocks = np.array_split(centred, count // _BLOCK)
        nearest = np.concatenate([(block @ centres.T).argmax(axis=1) for block in blocks])
        order = np.argsort(nearest, kind="stable")
        yield from np.split(order, np.flatnonzero(np.diff(nearest[order])) + 1)
