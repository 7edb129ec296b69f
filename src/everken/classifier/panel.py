"""Calibrating a large pooled model again after a small change, to the answer of a fresh start.

A large model holds its whole sample out at once. Nearly all of the work is then one matrix product,
of the sample with every class. A panel keeps that product. A few examples change the whitening at
low rank, and so the product too; only the rows and columns that they touch are computed anew.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from everken.classifier import held_out
from everken.classifier.held_out import Calibration, Fit
from everken.classifier.scoring import blocks, pieces, reduced_scores
from everken.classifier.statistics import without_rows
from everken.heads.base import Scored
from everken.heads.pooled import Queries
from everken.heads.pooled_updates import Updatable
from everken.maths.calibration import rival_gaps
from everken.maths.cores import on_all_cores
from everken.maths.low_rank import Update
from everken.maths.moments import Statistics, take


class Panel(NamedTuple):
    statistics: Statistics
    """The whole model's."""
    z: np.ndarray
    y: np.ndarray
    """The examples that are held out, and their classes."""
    head: Updatable
    """Fitted without them."""
    products: np.ndarray
    """[N, C]: theirs with the classes, as `Pooled.scored` takes them."""
    calibration: Calibration


def fresh_panel(statistics: Statistics, fit: Fit, z: np.ndarray, y: np.ndarray) -> Panel | None:
    """None if the head, without these examples, is not one that can be updated."""
    fewer = held_out.without(statistics, z, y)
    if (head := Updatable.of(fit(fewer), fewer)) is None:
        return None
    queries = head.scorer.queries(z.astype(np.float64))
    products = queries.whitened @ head.scorer.rows.T
    return Panel(statistics, z, y, head, products, _calibration(head, queries, y, products))


def next_panel(
    old: Panel, statistics: Statistics, sources: np.ndarray, z: np.ndarray, y: np.ndarray
) -> Panel | None:
    """`sources` has each class's number in `old`, or −1 if it is new or has changed. None where
    a fresh panel is needed."""
    former_rows = _former_rows(old, sources[y], z)
    # To the head, a class has also changed if it now has other examples held out.
    left = np.delete(old.y, former_rows[former_rows >= 0])
    sources = np.where(np.isin(sources, left), -1, sources)
    sources[y[former_rows < 0]] = -1
    gone = np.ones(len(old.head.totals.count), bool)
    gone[sources[sources >= 0]] = False
    was = _held_out(old.statistics, old.z, old.y, gone)
    now = _held_out(statistics, z, y, sources < 0)
    scatter = statistics.scatter - old.statistics.scatter + now.scatter - was.scatter
    if (after := old.head.after(sources, now.moments, old.head.scatter + scatter)) is None:
        return None
    head, update = after
    queries = head.scorer.queries(z.astype(np.float64))
    products = np.empty((len(z), len(sources)), old.products.dtype)
    fill = _filler(old, head, update, queries, former_rows, sources, products)
    return Panel(statistics, z, y, head, products, _calibration(head, queries, y, products, fill))


def _former_rows(old: Panel, classes: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Each example's row in `old`, or −1, given the numbers that their classes had there."""
    rows = {key: n for n, key in enumerate(zip(old.y.tolist(), map(bytes, old.z), strict=True))}
    keys = zip(classes.tolist(), map(bytes, z), strict=True)
    return np.array([rows.pop(key, -1) for key in keys])


def _held_out(statistics: Statistics, z: np.ndarray, y: np.ndarray, some: np.ndarray) -> Statistics:
    """The moments of `some` [C] classes without their examples among `z`, and what taking those
    out adds to the scatter."""
    moments, theirs = take(statistics.moments, some), some[y]
    if not theirs.any():
        return Statistics(moments, 0.0)
    before = Statistics(moments, np.zeros_like(statistics.scatter))
    return without_rows(before, z[theirs], (np.cumsum(some) - 1)[y[theirs]])


def _filler(
    old: Panel,
    head: Updatable,
    update: Update,
    queries: Queries,
    former_rows: np.ndarray,
    sources: np.ndarray,
    products: np.ndarray,
) -> Callable[[slice], None]:
    """What writes some rows of `products`.

    With x and m_c measured from the origin, a product is s (x A⁻¹ m_c − t_c), where s is the
    head's `scale` and t its `towards`. The update gives the change in the first term.
    """
    was, now = old.head.scorer, head.scorer
    drift = now.whitening.towards - was.whitening.towards[sources]
    left = queries.z @ update.loss - now.whitening.origin @ update.loss
    left = (-now.scale * np.column_stack([left, np.ones(len(left))])).astype(products.dtype)
    right = np.vstack([update.along.T, drift]).astype(products.dtype)
    changed, entering = np.flatnonzero(sources < 0), np.flatnonzero(former_rows < 0)
    changed_columns = queries.whitened @ now.rows[changed].T
    entering_rows = queries.whitened[entering] @ now.rows.T
    runs = _runs(sources)

    def fill(rows: slice) -> None:
        before, piece = old.products[former_rows[rows]], products[rows]
        before *= now.scale / was.scale
        np.matmul(left[rows], right, out=piece)
        for first, source, length in runs:
            piece[:, first : first + length] += before[:, source : source + length]
        piece[:, changed] = changed_columns[rows]
        here = (entering >= rows.start) & (entering < rows.stop)
        products[entering[here]] = entering_rows[here]

    return fill


def _runs(sources: np.ndarray) -> list[tuple[int, int, int]]:
    """Stretches of classes that kept their order: each one's place, former place and length."""
    kept = np.flatnonzero(sources >= 0)
    breaks = np.flatnonzero((np.diff(kept) != 1) | (np.diff(sources[kept]) != 1)) + 1
    return [(run[0], sources[run[0]], len(run)) for run in np.split(kept, breaks) if len(run)]


def _calibration(
    head: Updatable,
    queries: Queries,
    y: np.ndarray,
    products: np.ndarray,
    fill: Callable[[slice], None] = lambda rows: None,
) -> Calibration:
    """Each piece of `products` is filled just before it is scored, while it is in the cache."""
    scorer, z, classes = head.scorer, queries.z, products.shape[1]

    def evidence(block: slice) -> list[tuple[np.ndarray, np.ndarray]]:
        found = []
        for rows in pieces(block, classes):
            fill(rows)
            scores, typicality = scorer.scored(queries.pick(rows), products[rows])
            found.append((rival_gaps(scores, y[rows]), typicality))
        return found

    found = [one for some in on_all_cores(evidence, blocks(len(y), classes)) for one in some]
    gaps, typicality = map(np.concatenate, zip(*found, strict=True))
    calibration = held_out.calibration_of(scorer, gaps, typicality, z.shape[1])

    def given(rows: slice, scored: Scored) -> np.ndarray:
        return held_out.truth_probabilities(scored.scores, y[rows], calibration.inverse_temperature)

    # Only prediction sets need these, so they wait until one is asked for.
    lazily = cache(lambda: np.concatenate(reduced_scores(scorer, z, classes, given)))
    return calibration._replace(truth_probabilities=lazily)
