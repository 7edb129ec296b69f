"""Calibrating a large pooled model again after a small change, to the answer of a fresh start.

A large model holds its whole sample out at once. The work is then one more fit of the head, and
the sample's scores under it. A panel keeps both, and updates them.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from everken.heads.base import Scored
from everken.heads.pooled import Queries
from everken.heads.pooled_shortlist import Shortlist, advanced, is_complete, shortlist
from everken.heads.pooled_updates import Updatable
from everken.inference import calibrate as held_out
from everken.inference.calibrate import Calibration, Fit
from everken.inference.scoring import reduced_scores
from everken.maths.arrays import outer_sum
from everken.maths.calibration import rival_gaps
from everken.maths.moments import Moments, Statistics, moments_of, subtract, take
from everken.maths.patched import new_numbers
from everken.maths.statistics import scatter_factor


class Panel(NamedTuple):
    statistics: Statistics
    """The whole model's."""
    queries: Queries
    y: np.ndarray
    """The examples that are held out, and their classes."""
    head: Updatable
    """Fitted without them."""
    listed: Shortlist
    calibration: Calibration


def fresh_panel(statistics: Statistics, fit: Fit, z: np.ndarray, y: np.ndarray) -> Panel | None:
    """None if the head, without these examples, is not one that can be updated."""
    fewer = held_out.without(statistics, z, y)
    if (head := Updatable.of(fit(fewer), fewer)) is None:
        return None
    return _panel(statistics, head, head.scorer.queries(z.astype(np.float64)), y, None)


def next_panel(
    old: Panel, statistics: Statistics, sources: np.ndarray, z: np.ndarray, y: np.ndarray
) -> Panel | None:
    """`sources` has each class's number in `old`, or −1 if it is new or has changed. None where
    a fresh panel is needed."""
    if not isinstance(statistics.scatter, np.ndarray):
        return None
    z = z.astype(np.float64)
    former = _former_rows(old, sources[y], z)
    # To this head, a class has also changed if it now has other examples held out.
    sources = np.where(np.isin(sources, np.delete(old.y, former[former >= 0])), -1, sources)
    sources[y[former < 0]] = -1
    gone = new_numbers(sources, len(old.head.totals.count)) < 0
    _, returned = _without_theirs(old.statistics.moments, gone, old.queries.z, old.y)
    fresh, removed = _without_theirs(statistics.moments, sources < 0, z, y)
    change = statistics.scatter - old.statistics.scatter + returned - removed
    if (after := old.head.after(sources, fresh, old.head.scatter + change)) is None:
        return None
    head, update = after
    queries, before = head.scorer.queries(z), Shortlist(*(part[former] for part in old.listed))
    before.ceilings[former < 0] = np.inf  # so that these get lists of their own
    listed = advanced(before, old.head.scorer, head.scorer, queries, sources, update)
    return _panel(statistics, head, queries, y, listed)


def _former_rows(old: Panel, classes: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Each example's row in `old`, or −1, given the numbers that their classes had there."""
    if np.array_equal(classes, old.y) and np.array_equal(z, old.queries.z):
        return np.arange(len(z))
    keys = zip(old.y.tolist(), map(bytes, old.queries.z), strict=True)
    rows = {key: row for row, key in enumerate(keys)}
    keys = zip(classes.tolist(), map(bytes, z), strict=True)
    return np.array([rows.pop(key, -1) for key in keys])


def _without_theirs(
    moments: Moments, some: np.ndarray, z: np.ndarray, y: np.ndarray
) -> tuple[Moments, np.ndarray | float]:
    """The moments of `some` [C] classes without their examples among `z`, and the scatter that
    goes with those."""
    moments, theirs = take(moments, np.flatnonzero(some)), some[y]
    if not theirs.any():
        return moments, 0.0
    z, y = z[theirs], (np.cumsum(some) - 1)[y[theirs]]
    left = subtract(moments, moments_of(z, y, len(moments.count)))
    return left, outer_sum(scatter_factor(left, z, y))


def _panel(
    statistics: Statistics,
    head: Updatable,
    queries: Queries,
    y: np.ndarray,
    listed: Shortlist | None,
) -> Panel:
    scorer, z = head.scorer, queries.z
    listed = listed or shortlist(scorer, queries, y)
    criteria = scorer.criteria(queries, listed.products, listed.columns)
    if len(stale := np.flatnonzero(~is_complete(criteria, listed.ceilings))):
        some = queries.pick(stale)
        anew = shortlist(scorer, some, y[stale], listed.columns.shape[1])
        parts = (*anew, *scorer.criteria(some, anew.products, anew.columns))
        for whole, part in zip((*listed, *criteria), parts, strict=True):
            whole[stale] = part
    scores, typicality = scorer.judged(queries, criteria)
    gaps = rival_gaps(scores, (listed.columns == y[:, None]).argmax(axis=1))
    classes = len(scorer.rows)
    calibration, believed = held_out.calibration_of(scorer, gaps, typicality, classes, z.shape[1])
    scale = calibration.inverse_temperature

    def given(rows: slice, scored: Scored) -> np.ndarray:
        return held_out.truth_probabilities(scored.scores, y[rows], scale)

    # These take every class's score, and only prediction sets need them.
    lazily = cache(lambda: np.concatenate(reduced_scores(scorer, z, classes, given))[believed])
    calibration = calibration._replace(truth_probabilities=lazily)
    return Panel(statistics, queries, y, head, listed, calibration)
