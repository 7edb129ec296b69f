"""Which items of a pile to label next. docs/concepts/sorting.md describes the method."""

import numpy as np

from everken.errors import EverkenError
from everken.inference.fitted import FittedModel
from everken.pile.cover import greedy_cover
from everken.pile.geometry import denoised, unit_rows
from everken.pile.results import Suggestion
from everken.pile.survey import Survey, blocks, particulars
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
    survey = Survey(taught, pile)
    if not len(survey.untaught):
        return []
    chosen = choose(fitted, survey, pile, count)
    similar = _similar(survey, pile, chosen)
    indices = survey.untaught[chosen].tolist()
    guesses = _guesses(fitted, pile.embeddings[indices])
    return [
        Suggestion(
            **particulars(pile, index),
            label=label,
            probability=probability,
            stands_for=len(others) + 1,
            similar=others,
        )
        for index, (label, probability), others in zip(indices, guesses, similar, strict=True)
    ]


def choose(fitted: FittedModel | None, survey: Survey, pile: Rows, count: int) -> list[int]:
    """Places among the survey's untaught items, best first."""
    size = len(survey.sample_points)
    points = np.vstack([survey.sample_points, survey.anchor_points])
    items = denoised(points)
    # A label teaches the example as it is, so a candidate keeps most of its own noise.
    likeness = np.maximum(unit_rows(items + _OWN_WEIGHT * points) @ items[:size].T, 0)
    likeness *= likeness * likeness  # cubed, so that only a close likeness counts
    likeness *= _doubt(fitted, pile.embeddings[survey.untaught[:size]]).astype(np.float32)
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
    for block in blocks(embeddings, len(fitted.labels)):
        best = np.partition(fitted.scorer(block.astype(np.float64)).scores, -2, axis=1)
        leads.append(best[:, -1] - best[:, -2])
    lead = np.concatenate(leads)
    return np.exp(-strength * lead / (np.median(lead) or 1.0))


def _similar(survey: Survey, pile: Rows, chosen: list[int]) -> list[list[int]]:
    """For each choice, the other items whose nearest labelled one it would be, nearest first."""
    labelled = np.vstack([survey.sample_points[chosen], survey.anchor_points])
    untaught = {pile.digests[index] for index in survey.untaught}
    others = np.flatnonzero([digest in untaught for digest in pile.digests])
    others = np.setdiff1d(others, survey.untaught[chosen])
    found: list[list[tuple[float, int]]] = [[] for _ in chosen]
    for block in blocks(others, max(labelled.shape)):
        cosines = survey.directions(pile.embeddings[block]) @ labelled.T
        nearest = cosines.argmax(axis=1)
        for row in np.flatnonzero(nearest < len(chosen)):
            found[nearest[row]].append((1 - cosines[row, nearest[row]], int(block[row])))
    return [[index for _, index in sorted(members)] for members in found]


def _guesses(
    fitted: FittedModel | None, embeddings: np.ndarray
) -> list[tuple[str | None, float | None]]:
    if fitted is None:
        return [(None, None)] * len(embeddings)
    return [
        (fitted.labels[chances.argmax()], float(chances.max()))
        for block in blocks(embeddings, len(fitted.labels))
        for chances in fitted.judge(block)[0]
    ]
