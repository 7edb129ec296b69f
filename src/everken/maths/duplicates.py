"""Finding examples that nearly repeat another, in time that grows about as their number does."""

from collections.abc import Iterable, Iterator

import numpy as np

from everken.maths.arrays import unit_rows
from everken.maths.moments import moments_of, usual_variance
from everken.maths.neighbours import nearest

_DUPLICATE = 0.1
# While no class has two examples, the only yardstick is the far larger distance between classes.
_DUPLICATE_AMONG_CLASSES = 0.005
# Beyond this many rows, comparing within cells, in fewer dimensions, replaces comparing all pairs.
_ALL_PAIRS_UP_TO = 8192
_ROUNDS, _CELL_ROWS, _DIMENSIONS = 12, 192, 64


def near_pairs(z: np.ndarray, y: np.ndarray) -> Iterator[tuple[float, int, int]]:
    """Each example with its nearest earlier one, where that is very near, and their distance."""
    if len(z) < 2:
        return
    centred = (z - z.mean(axis=0, dtype=np.float64)).astype(np.float32)
    spread, limit = 2 * usual_variance(moments_of(z, y, y.max() + 1)) * z.shape[1], _DUPLICATE
    if not spread:
        spread = float(np.einsum("nd,nd->n", centred, centred).mean()) or 1.0
        limit = _DUPLICATE_AMONG_CLASSES
    cells: Iterable[np.ndarray] = [np.arange(len(z))]
    if len(z) > _ALL_PAIRS_UP_TO:
        rng = np.random.default_rng(0)
        if z.shape[1] > _DIMENSIONS:  # a random projection keeps near things near
            basis, _ = np.linalg.qr(rng.normal(size=(z.shape[1], _DIMENSIONS)))
            centred = centred @ basis.astype(np.float32)
        cells = _cells(centred, rng)
    earlier, apart = np.zeros(len(z), int), np.full(len(z), np.inf)
    for cell in cells:
        rows = centred[cell]
        found = nearest(rows, rows, among="earlier")[:, 0]
        distances = np.linalg.norm(rows - rows[found], axis=1)
        better = (distances < apart[cell]) & (cell[found] < cell)
        earlier[cell[better]], apart[cell[better]] = cell[found[better]], distances[better]
    relative = np.linalg.norm(z[1:] - z[earlier[1:]], axis=1) / np.sqrt(spread)
    for n in np.flatnonzero(relative**2 < limit).tolist():
        yield float(relative[n]), int(earlier[n + 1]), n + 1


def _cells(centred: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Groups of rows, each in rising order, such that very near rows nearly always share one.

    Each round draws some rows as centres, and gives every row to the centre nearest in direction.
    """
    for _ in range(_ROUNDS):
        centres = centred[rng.choice(len(centred), len(centred) // _CELL_ROWS, replace=False)]
        cell = nearest(centred, unit_rows(centres))[:, 0]
        order = np.argsort(cell, kind="stable")
        yield from np.split(order, np.flatnonzero(np.diff(cell[order])) + 1)
