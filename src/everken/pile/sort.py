"""Sorting a whole pile into classes, doubtful items and groups of unknown ones.

docs/concepts/sorting.md describes the method.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from everken.errors import EverkenError, option
from everken.inference.fitted import FittedModel
from everken.maths.arrays import blocks
from everken.maths.neighbours import nearest
from everken.pile import clusters, confidence
from everken.pile.results import NEW_PREFIX, UNSURE, SortedItem, Sorting
from everken.pile.sample import SAMPLE_ITEMS, PileSample, item_fields
from everken.pile.spreading import Votes, vote
from everken.store.rows import Rows

DEFAULT_MIN_PROBABILITY = 0.7
# A cluster is new below this mean familiarity; or, in an uncalibrated model, below this mean rank
# among the items that lie beside an example.
_NEW_FAMILIARITY, _NEW_RANK = 0.3, 0.03
_STRANGER_FAMILIARITY = 0.01
_SCORES_PER_BATCH = 2**23


class Guesses(NamedTuple):
    """For each of a sample's untaught items."""

    labels: Sequence[str | None]
    probabilities: np.ndarray
    """NaN where there is no label."""
    new_group: np.ndarray
    """Numbered from 1, largest first. 0 for none."""


def check_min_probability(min_probability: float) -> None:
    if not 0 <= min_probability <= 1:
        name = option("min_probability")
        raise EverkenError(f"{name} is a share, such as 0.7, not {min_probability}")


def sort(
    fitted: FittedModel | None,
    taught: Rows,
    pile: Rows,
    min_probability: float = DEFAULT_MIN_PROBABILITY,
) -> Sorting:
    """An item whose best guess is less likely than `min_probability` is set aside as unsure.

    `fitted` is None for a model with no classes, which can only group the pile.
    """
    check_min_probability(min_probability)
    sample = PileSample(taught, pile)
    # A content that is held under several labels takes the first by name.
    held = dict(sorted(zip(taught.digests, taught.labels, strict=True), reverse=True))
    answers: dict[bytes, tuple[str | None, float | None, str | None]]
    answers = {digest: (label, 1.0, None) for digest, label in held.items()}
    if len(sample.untaught):
        guesses = _guess(fitted, sample, pile)
        for index, label, chance, number in zip(sample.untaught, *guesses, strict=True):
            probability = None if label is None else float(chance)
            aside = None if chance >= min_probability else UNSURE
            group = f"{NEW_PREFIX}{number}" if number else aside
            answers[pile.digests[index]] = label, probability, group
    items = []
    for index, digest in enumerate(pile.digests):
        label, probability, group = answers[digest]
        fields, known = item_fields(pile, index), digest in held
        items.append(
            SortedItem(**fields, label=label, probability=probability, taught=known, group=group)
        )
    if len(set(taught.labels)) < 2:
        return Sorting(items, None, None)
    return Sorting(items, _expected(items), _expected([one for one in items if not one.group]))


def votes_of(
    fitted: FittedModel, sample: PileSample, pile: Rows
) -> Iterator[tuple[Votes, np.ndarray]]:
    """The votes and typicality of the untaught items, in batches that each make their own graph."""
    size = int(np.clip(_SCORES_PER_BATCH // len(fitted.labels), 256, SAMPLE_ITEMS))
    classes = fitted.numbers(sample.anchors.labels)
    for batch in np.array_split(sample.untaught, -(-len(sample.untaught) // size)):
        embeddings = pile.embeddings[batch]
        scores, typicality = fitted.scorer(embeddings.astype(np.float64))
        yield vote(sample.directions(embeddings), scores, sample.anchor_points, classes), typicality


def _guess(fitted: FittedModel | None, sample: PileSample, pile: Rows) -> Guesses:
    size = len(sample.untaught)
    if fitted is None:
        return Guesses([None] * size, np.full(size, np.nan), _new_groups(None, None, sample, pile))
    batches, typicalities = zip(*votes_of(fitted, sample, pile), strict=True)
    votes, typicality = (
        Votes(*map(np.concatenate, zip(*batches, strict=True))),
        np.concatenate(typicalities),
    )
    chances = confidence.chance_if_taught(votes)
    # No neighbour can vouch for a class that has no example here, so the model speaks alone.
    unanchored = np.flatnonzero(~np.isin(votes.winner, fitted.numbers(sample.anchors.labels)))
    for rows in blocks(len(unanchored), len(fitted.labels)):
        block = unanchored[rows]
        probabilities, _ = fitted.judge(pile.embeddings[sample.untaught[block]])
        chances[block] = probabilities[np.arange(len(block)), votes.winner[block]]

    new_group = _new_groups(fitted, typicality, sample, pile)
    labels = [fitted.labels[number] for number in votes.winner]
    return Guesses(
        labels, chances * _chance_of_taught(fitted, typicality, new_group > 0), new_group
    )


def _chance_of_taught(fitted: FittedModel, typicality: np.ndarray, new: np.ndarray) -> np.ndarray:
    """That each item's class is one of the model's. The `new` items are in new groups."""
    unseen = confidence.unseen_share(fitted.statistics.moments.count)
    chances = np.where(new, confidence.false_alarm_share(float(new.mean())), 1 - unseen)
    if familiarity := fitted.calibration.familiarity:
        strangers = familiarity(typicality) < _STRANGER_FAMILIARITY
        chances[strangers] = np.minimum(chances[strangers], confidence.STRANGER)
    return chances


def _new_groups(
    fitted: FittedModel | None, typicality: np.ndarray | None, sample: PileSample, pile: Rows
) -> np.ndarray:
    """Clusters that hold no taught example, and whose items are unfamiliar on the whole."""
    points = np.vstack([sample.points, sample.anchor_points])
    cluster = clusters.clusters(points, len(fitted.labels) if fitted else 0)
    centres = clusters.centres(points, cluster)
    of_sample, of_anchors = np.split(cluster, [len(sample.points)])
    rest = sample.untaught[len(of_sample) :]
    beyond_sample = [
        nearest(sample.directions(pile.embeddings[rest[rows]]), centres)[:, 0]
        for rows in blocks(len(rest), centres.shape[1])
    ]
    of_items = np.concatenate([of_sample, *beyond_sample])

    new = np.setdiff1d(of_items, of_anchors)
    if fitted is not None and typicality is not None:
        # An item that a class without examples won has no typicality, and counts neither way.
        unfamiliar = _unfamiliar(fitted, typicality, np.isin(of_items, of_anchors))
        unfamiliar = np.where(np.isnan(typicality), 0.0, unfamiliar)
        new = new[np.bincount(of_items, unfamiliar)[new] > 0]
    group_of_cluster = np.zeros(len(centres), int)
    group_of_cluster[new] = clusters.joined(centres[new]) + 1
    return _numbered_by_size(group_of_cluster[of_items])


def _unfamiliar(fitted: FittedModel, typicality: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """How far each item falls below the bar for a new cluster. Those `beside` an example share
    its cluster."""
    if familiarity := fitted.calibration.familiarity:
        return _NEW_FAMILIARITY - familiarity(typicality)
    if not beside.any():
        return np.zeros(len(typicality))
    return _NEW_RANK - np.searchsorted(np.sort(typicality[beside]), typicality) / beside.sum()


def _numbered_by_size(group: np.ndarray) -> np.ndarray:
    """Group 0 stays as it is, and takes in the groups that are too small."""
    sizes = Counter(group[group > 0].tolist()).most_common()
    ranked = [old for old, size in sizes if size >= clusters.SMALLEST_GROUP]
    numbers = np.zeros(group.max() + 1, int)
    numbers[ranked] = np.arange(len(ranked)) + 1
    return numbers[group]


def _expected(items: list[SortedItem]) -> float | None:
    return float(np.mean([item.probability or 0.0 for item in items])) if items else None
