"""Groups of a pile's items that are unlike any taught class: candidates for new classes."""

from collections import Counter

import numpy as np

from everken.maths.arrays import blocks
from everken.maths.neighbours import nearest
from everken.pile import clusters
from everken.pile.sample import PileSample
from everken.store.rows import Rows

# A cluster is new below this mean familiarity; or, in an uncalibrated model, below this mean rank
# among the items that lie beside an example.
_NEW_FAMILIARITY, _NEW_RANK = 0.3, 0.03


def new_groups(
    sample: PileSample,
    pile: Rows,
    classes: int = 0,
    familiarity: np.ndarray | None = None,
    typicality: np.ndarray | None = None,
) -> np.ndarray:
    """For each untaught item, its group's number from 1, largest first, or 0 for none.

    Groups are clusters that hold no taught example, and whose items are unfamiliar on the whole.
    Without `familiarity` their `typicality` tells, and without either every cluster is new.
    """
    points = np.vstack([sample.points, sample.anchor_points])
    cluster = clusters.clusters(points, classes)
    centres = clusters.centres(points, cluster)
    of_sample, of_anchors = np.split(cluster, [len(sample.points)])
    rest = sample.untaught[len(of_sample) :]
    beyond_sample = [
        nearest(sample.directions(pile.embeddings[rest[rows]]), centres)[:, 0]
        for rows in blocks(len(rest), centres.shape[1])
    ]
    of_items = np.concatenate([of_sample, *beyond_sample])

    new, below_bar = np.setdiff1d(of_items, of_anchors), None
    if familiarity is not None:
        below_bar = _NEW_FAMILIARITY - familiarity
    elif typicality is not None:
        below_bar = _below_rank(typicality, np.isin(of_items, of_anchors))
    if below_bar is not None:
        # An item that a class without examples won cannot be judged, and counts neither way.
        new = new[np.bincount(of_items, np.nan_to_num(below_bar))[new] > 0]
    group_of_cluster = np.zeros(len(centres), int)
    group_of_cluster[new] = clusters.joined(centres[new]) + 1
    return _numbered_by_size(group_of_cluster[of_items])


def _below_rank(typicality: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """The items `beside` an example share its cluster."""
    if not beside.any():
        return np.zeros(len(typicality))
    ranks = np.searchsorted(np.sort(typicality[beside]), typicality) / beside.sum()
    return np.where(np.isnan(typicality), np.nan, _NEW_RANK - ranks)


def _numbered_by_size(group: np.ndarray) -> np.ndarray:
    """Group 0 stays as it is, and takes in the groups that are too small."""
    sizes = Counter(group[group > 0].tolist()).most_common()
    ranked = [old for old, size in sizes if size >= clusters.SMALLEST_GROUP]
    numbers = np.zeros(group.max() + 1, int)
    numbers[ranked] = np.arange(len(ranked)) + 1
    return numbers[group]
