"""Some queries' scores for their best few hundred classes, kept exact while the classes change.

Calibration needs no more of a query's scores than those. A shortlist holds them, with a ceiling on
what any other class can reach. A small change updates the listed products at low rank, and raises
the ceilings by the most that it can have added. A query whose list no longer clears its ceilings
is scored against every class again.
"""

from typing import NamedTuple

import numpy as np

from everken.heads.pooled import Criteria, Pooled, Queries
from everken.maths.calibration import RIVALS
from everken.maths.low_rank import Update
from everken.maths.patched import new_numbers

# The spare places are what lets a list outlast dozens of changes.
_LENGTH = RIVALS * 3 // 2
_SCORES_PER_BLOCK = 2**21


class Shortlist(NamedTuple):
    columns: np.ndarray
    """[N, K]: class numbers, each query's own among them. −1 where a class has gone."""
    products: np.ndarray
    """[N, K]: as `Pooled.criteria` takes them. −∞ where a class has gone."""
    ceilings: np.ndarray
    """[N, 3]: for each of the `Criteria`."""
    shift: np.ndarray
    length: np.ndarray
    """These two are the `Queries`' own."""


def shortlist(scorer: Pooled, queries: Queries, y: np.ndarray, length: int = 0) -> Shortlist:
    """From the products with every class. `y` are the queries' own classes."""
    classes, parts = len(scorer.rows), []
    length, step = min(length or _LENGTH, classes), max(1, _SCORES_PER_BLOCK // classes)
    for first in range(0, len(y), step):
        some, own = queries.pick(slice(first, first + step)), y[first : first + step]
        products = some.whitened @ scorer.rows.T
        criteria = scorer.criteria(some, products)
        scores, rows = criteria.scores, np.arange(len(own))[:, None]
        wanted = [own, criteria.fits.argmax(axis=1), criteria.nearness.argmax(axis=1)]
        scores[rows, np.column_stack(wanted)] = np.inf
        columns = np.argpartition(scores, -length, axis=1)[:, -length:].copy()
        for values in criteria:
            values[rows, columns] = -np.inf
        ceilings = np.column_stack([values.max(axis=1) for values in criteria])
        parts.append((columns, products[rows, columns], ceilings.astype(np.float64)))
    columns, products, ceilings = map(np.concatenate, zip(*parts, strict=True))
    return Shortlist(columns, products, ceilings, queries.shift, queries.length)


def advanced(
    old: Shortlist,
    before: Pooled,
    scorer: Pooled,
    queries: Queries,
    sources: np.ndarray,
    update: Update,
) -> Shortlist | None:
    """The same queries' list after an update. Every class that is not carried over from `sources`
    joins it. None once that has made it too long.

    With x and m_c measured from the origin, a product is s (x A⁻¹ m_c − t_c), where s is the
    head's `scale` and t its `towards`. The update gives the change in the first term.
    """
    changed, kept = np.flatnonzero(sources < 0), sources >= 0
    if old.columns.shape[1] + len(changed) > min(2 * _LENGTH, len(sources)) or not kept.any():
        return None
    dtype, ratio = old.products.dtype, scorer.scale / before.scale
    left = scorer.scale * (scorer.whitening.origin @ update.loss - queries.z @ update.loss)
    drift = scorer.scale * (before.whitening.towards[sources] - scorer.whitening.towards)
    columns = np.append(new_numbers(sources, len(before.rows)), -1)[old.columns]
    right = np.column_stack([update.along, drift]).astype(dtype).take(columns, axis=0)
    gains = right @ np.column_stack([left, np.ones(len(left))]).astype(dtype)[:, :, None]
    products = ratio * old.products + gains[:, :, 0]
    products[columns < 0] = -np.inf

    most_gain = np.linalg.norm(left, axis=1) * np.linalg.norm(update.along[kept], axis=1).max()
    most_gain += drift[kept].max() + (queries.shift - ratio * old.shift)[:, 0]
    return Shortlist(
        np.hstack([columns, np.broadcast_to(changed, (len(columns), len(changed)))]),
        np.hstack([products, queries.whitened @ scorer.rows[changed].T]),
        _raised(old, before, scorer, queries, sources, np.maximum(most_gain, 0)),
        queries.shift,
        queries.length,
    )


def _raised(
    old: Shortlist,
    before: Pooled,
    scorer: Pooled,
    queries: Queries,
    sources: np.ndarray,
    gain: np.ndarray,
) -> np.ndarray:
    """The ceilings, once each shifted product p has become at most r p + `gain`.

    A score is p w_c / ‖z‖, so it is multiplied by a factor near 1, and gains a little.
    """
    kept, ratio = sources >= 0, scorer.scale / before.scale
    former, length = sources[kept], np.sqrt(queries.length + scorer.lift)
    by_class = ratio * scorer.weights[kept] / before.weights[former]
    by_query = np.sqrt(old.length + before.lift) / length
    factors = np.outer([by_class.min(), by_class.max()], by_query)
    score, fit, nearness = old.ceilings.T
    added = gain * scorer.weights[kept].max() / length
    allowed = (scorer.allowance[kept] - before.allowance[former]).max()
    allowed += np.abs(factors - 1).max(axis=0) * np.abs(before.allowance).max()
    shortened = (ratio * before.half_lengths[former] - scorer.half_lengths[kept]).max()
    return np.column_stack(
        [
            (factors * score).max(axis=0) + added,
            (factors * fit).max(axis=0) + added + allowed,
            ratio * nearness + gain + shortened,
        ]
    )


def is_complete(listed: Criteria, ceilings: np.ndarray) -> np.ndarray:
    """[N]: whether no unlisted class can be among the rivals, or the best by a criterion."""
    score, fit, nearness = ceilings.T.astype(listed.scores.dtype)
    enough = min(RIVALS + 1, listed.scores.shape[1])
    return (
        (np.count_nonzero(listed.scores > score[:, None], axis=1) >= enough)
        & (listed.fits.max(axis=1) > fit)
        & (listed.nearness.max(axis=1) > nearness)
    )
