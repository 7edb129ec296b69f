"""Sorting a whole pile into classes, doubtful items and groups of unknown ones."""

import numpy as np

from everken.classifier.piles import particulars
from everken.classifier.snapshot import Snapshot
from everken.errors import EverkenError
from everken.pile.results import NEW_PREFIX, UNSURE, SortedItem, Sorting
from everken.store.tables import Rows

DEFAULT_MIN_PROBABILITY = 0.7


def check_min_probability(min_probability: float) -> None:
    if not 0 <= min_probability <= 1:
        raise EverkenError(f"the least probability is a share, such as 0.7, not {min_probability}")


def sort(
    fitted: Snapshot, taught: Rows, pile: Rows, min_probability: float = DEFAULT_MIN_PROBABILITY
) -> Sorting:
    """An item whose best guess is less likely than `min_probability` is set aside as unsure."""
    from sklearn.cluster import KMeans

    check_min_probability(min_probability)
    chances, familiarity = fitted.judge(pile.embeddings)
    groups = {int(index): UNSURE for index in np.flatnonzero(chances.max(axis=1) < min_probability)}
    if familiarity is not None and len(unknown := np.flatnonzero(familiarity < 0.05)):
        found = KMeans(len(unknown) // 15 + 1, random_state=0).fit_predict(pile.embeddings[unknown])
        groups |= {int(i): f"{NEW_PREFIX}{n + 1}" for i, n in zip(unknown, found, strict=True)}
    held = dict(zip(taught.digests, taught.labels, strict=True))
    items = [
        SortedItem(
            **particulars(pile, index),
            label=held.get(digest, fitted.labels[chances[index].argmax()]),
            probability=1.0 if digest in held else float(chances[index].max()),
            taught=digest in held,
            group=None if digest in held else groups.get(index),
        )
        for index, digest in enumerate(pile.digests)
    ]
    filed = [item.probability or 0 for item in items if item.group is None]
    overall = float(np.mean([item.probability or 0 for item in items]))
    return Sorting(items, overall, float(np.mean(filed)) if filed else None)
