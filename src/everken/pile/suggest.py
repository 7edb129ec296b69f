"""Which items of a pile to label next. docs/concepts/sorting.md describes the method."""

import numpy as np

from everken.errors import EverkenError
from everken.inference.fitted import FittedModel
from everken.inference.windows import deciding
from everken.maths.arrays import blocks, unit_rows
from everken.maths.neighbours import nearest
from everken.pile.cover import greedy_cover
from everken.pile.geometry import denoised
from everken.pile.results import Suggestion
from everken.pile.sample import PileSample, item_fields
from everken.store.rows import Rows

MAX_COUNT = 2000
# The model's doubt starts to count at this many examples a class, and counts fully at this many.
_DOUBT_FROM, _DOUBT_UNTIL = 2.5, 5.0
_DOUBT_STRENGTH = 2.0
_OWN_WEIGHT = 2.0


def check_count(count: int) -> None:
    if not 1 <= count <= MAX_COUNT:
        raise EverkenError(f"the count must be from 1 to {MAX_COUNT:,}, not {count}")


def suggest(fitted: FittedModel | None, taught: Rows, pile: Rows, count: int) -> list[Suggestion]:
    """Up to `count` untaught items, best first. `fitted` is None for a model with no classes."""
    check_count(count)
    pile = pile._replace(embeddings=deciding(fitted, pile).embeddings)
    sample = PileSample(taught, pile)
    if not len(sample.untaught):
        return []
    chosen = choose(fitted, sample, pile, count)
    similar = _similar(sample, pile, chosen)
    indices = sample.untaught[chosen].tolist()
    guesses = _guesses(fitted, pile.embeddings[indices])
    return [
        Suggestion(
            **item_fields(pile, index),
            label=label,
            probability=probability,
            stands_for=len(others) + 1,
            similar=others,
        )
        for index, (label, probability), others in zip(indices, guesses, similar, strict=True)
    ]


def choose(fitted: FittedModel | None, sample: PileSample, pile: Rows, count: int) -> list[int]:
    """Places among the sample's untaught items, best first."""
    size = len(sample.points)
    points = np.vstack([sample.points, sample.anchor_points])
    items = denoised(points)
    # A label teaches the example as it is, so a candidate keeps most of its own noise.
    likeness = np.maximum(unit_rows(items + _OWN_WEIGHT * points) @ items[:size].T, 0)
    likeness *= likeness * likeness  # cubed, so that only a close likeness counts
    likeness *= _doubt(fitted, pile.embeddings[sample.untaught[:size]]).astype(np.float32)
    return greedy_cover(likeness[:size], likeness[size:].max(axis=0, initial=0), count)


def _doubt(fitted: FittedModel | None, embeddings: np.ndarray) -> np.ndarray:
    """How much each item is worth covering: most where its two best classes are close.

    A young model's doubt says little, and following it leaves whole classes unfound.
    """
    if fitted is None or len(fitted.labels) < 2:
        return np.ones(len(embeddings))
    shots = fitted.statistics.moments.count.mean()
    strength = np.interp(shots, [_DOUBT_FROM, _DOUBT_UNTIL], [0, _DOUBT_STRENGTH])
    if not strength:
        return np.ones(len(embeddings))
    leads = []
    for rows in blocks(len(embeddings), len(fitted.labels)):
        best = np.partition(fitted.scorer(embeddings[rows].astype(np.float64)).scores, -2, axis=1)
        leads.append(best[:, -1] - best[:, -2])
    lead = np.concatenate(leads)
    return np.exp(-strength * lead / (np.median(lead) or 1.0))


def _similar(sample: PileSample, pile: Rows, chosen: list[int]) -> list[list[int]]:
    """For each choice, the other items whose nearest labelled one it would be, nearest first."""
    labelled = np.vstack([sample.points[chosen], sample.anchor_points])
    untaught = {pile.digests[index] for index in sample.untaught}
    others = np.flatnonzero([digest in untaught for digest in pile.digests])
    others = np.setdiff1d(others, sample.untaught[chosen])
    found: list[list[tuple[float, int]]] = [[] for _ in chosen]
    for rows in blocks(len(others), labelled.shape[1]):
        points = sample.directions(pile.embeddings[others[rows]])
        for point, index, (n,) in zip(points, others[rows], nearest(points, labelled), strict=True):
            if n < len(chosen):
                found[n].append((-point @ labelled[n], int(index)))
    return [[index for _, index in sorted(members)] for members in found]


def _guesses(
    fitted: FittedModel | None, embeddings: np.ndarray
) -> list[tuple[str | None, float | None]]:
    if fitted is None:
        return [(None, None)] * len(embeddings)
    return [
        (fitted.labels[chances.argmax()], float(chances.max()))
        for rows in blocks(len(embeddings), len(fitted.labels))
        for chances in fitted.judge(embeddings[rows])[0]
    ]
