"""Scoring stored examples with a head that has not seen them, nor their near-duplicates."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everken.heads.base import Scorer
from everken.maths.arrays import blocks
from everken.maths.calibration import (
    near_duplicate_groups,
)
from everken.maths.moments import (
    Moments,
    Statistics,
    moments_of,
    subtract,
    summed,
    take,
    with_classes,
)
from everken.maths.neighbours import nearest
from everken.maths.scatter import diagonal_like
from everken.maths.statistics import without_rows

FOLDS = 5
MIN_HELD_OUT, MOST_HELD_OUT = 8, 4000
_CANCELLATION = 1e7
_SCORES_TO_CALIBRATE = 2**21

Fit = Callable[[Statistics], Scorer]


class HeldOut(NamedTuple):
    """Some examples' places among those given, and their scores."""

    places: np.ndarray
    scores: np.ndarray
    typicality: np.ndarray


def assign_folds(
    count: np.ndarray,
    z: np.ndarray,
    y: np.ndarray,
    folds: int,
    limit: float | None,
    wrong: np.ndarray | None = None,
) -> np.ndarray:
    """A fold for each example, or −1 for one that its class cannot spare.

    Examples come in digest order, so that the folds depend on content alone. Those with
    `wrong` labels go with their class's largest group, so as never to stand for the class alone.
    """
    _, first, numbers = np.unique(y, return_index=True, return_inverse=True)
    turns = np.argsort(np.argsort(first))[numbers]  # by first example, whatever a class's number
    sizes = np.bincount(turns)
    whole = sizes == count[y[np.sort(first)]]
    assigned = np.where((whole & (sizes == 1))[turns], -1, turns % folds)
    for turn in np.flatnonzero((sizes > 1) & (whole | (folds > 1))):
        members = np.flatnonzero(turns == turn)
        groups = np.arange(len(members))
        if limit is not None:
            groups = near_duplicate_groups(z[members].astype(np.float64), limit)
        if wrong is not None and len(right := groups[~wrong[members]]):
            groups[wrong[members]] = np.bincount(right).argmax()
        numbers = np.unique(groups, return_inverse=True)[1]
        assigned[members] = (numbers + turn) % folds
        if whole[turn] and len(set(assigned[members])) == 1:
            assigned[members[numbers == 0]] = -1
    return assigned


def without(statistics: Statistics, z: np.ndarray, y: np.ndarray) -> Statistics:
    """The statistics as if these examples, which must be `subtractable`, had not been taught."""
    classes, numbers = np.unique(y, return_inverse=True)
    touched = Statistics(take(statistics.moments, classes), statistics.scatter)
    left, scatter = without_rows(touched, z, numbers)
    moments = with_classes(statistics.moments, classes, left)
    if scatter is not None and moments.count.max() <= 1:  # all that is left is rounding error
        scatter = diagonal_like(scatter, np.zeros(z.shape[1]))
    examples = statistics.examples and _other_examples(*statistics.examples, z)
    whole = statistics.moments.count if statistics.whole_count is None else statistics.whole_count
    return replace(
        statistics, moments=moments, scatter=scatter, examples=examples, whole_count=whole
    )


def _other_examples(
    z: np.ndarray, y: np.ndarray, gone: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rows = {row.tobytes() for row in gone.astype(z.dtype)}
    kept = np.array([row.tobytes() not in rows for row in z], bool)
    return z[kept], y[kept]


def subtractable(moments: Moments, z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Which examples can be taken out together, and leave more than rounding error.

    A class's sums are only as exact as their largest term. If that term goes, what remains of
    them is noise that depends on the order of teaching, so such a class keeps its examples.
    """
    classes, numbers = np.unique(y, return_inverse=True)
    before = summed(moments).squares[:, 0]
    untouched = np.delete(before, classes).sum()
    if untouched and before.max() <= _CANCELLATION * untouched:
        return np.ones(len(y), bool)
    left = subtract(take(moments, classes), moments_of(z, numbers, len(classes)))
    remaining = untouched + left.squares.sum()
    if not remaining:  # no class varies now, so heads take their scale from the means
        means = moments.mean[:].copy()
        means[classes] = left.mean
        remaining = means.var(axis=0).sum() or np.inf
    return (before[classes] <= _CANCELLATION * remaining)[numbers]


def fold_count(sample: int, count: np.ndarray) -> int:
    """As few as leave each within a fifth of the model, since each costs a fit."""
    return int(np.clip(np.ceil(sample * FOLDS / max(count.sum(), 1)), 1, FOLDS))


def stranger_folds(strangers: np.ndarray) -> np.ndarray:
    """Alike ones share a fold, so that those held out stand for kinds that were never taught."""
    return nearest(strangers, strangers[: 2 * FOLDS])[:, 0] % FOLDS


def held_out_scores(
    statistics: Statistics,
    fit: Fit,
    z: np.ndarray,
    y: np.ndarray,
    limit: float | None = None,
    wrong: np.ndarray | None = None,
) -> Iterator[HeldOut]:
    """Blocks that together cover every example whose class can spare it.

    Given their `near_duplicate_limit`, near-duplicates share a fold, since they would vouch for
    each other.
    """
    if not len(y):
        return
    count = statistics.moments.count
    folds = fold_count(len(y), count)
    assigned = assign_folds(count, z, y, folds, limit, wrong)
    for fold in np.unique(assigned[assigned >= 0]):
        members = np.flatnonzero(assigned == fold)
        members = members[subtractable(statistics.moments, z[members], y[members])]
        if len(members):
            yield from scored_without(statistics, fit, z, y, members)


def scored_without(
    statistics: Statistics, fit: Fit, z: np.ndarray, y: np.ndarray, members: np.ndarray
) -> Iterator[HeldOut]:
    """The scores of the examples at `members`, by one head that has seen none of them."""
    scorer = fit(without(statistics, z[members], y[members]))
    for rows in blocks(len(members), len(statistics.moments.count)):
        yield HeldOut(members[rows], *scorer(z[members[rows]].astype(np.float64)))


def sample_size(classes: int) -> int:
    """How many examples calibrate a model: fewer when each costs many scores."""
    return int(np.clip(_SCORES_TO_CALIBRATE // classes, 100, MOST_HELD_OUT))
