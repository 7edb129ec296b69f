"""Which windows stand for a long input: those that the model knows best.

Each window has a merit, and the input's embedding is their mean under a softmax of it. A query's
window has merit by resembling a class. A taught one has it by resembling its class's other
examples more than it does the other classes'. Resembling a stock phrase counts against either.
Cosines are measured from the encoder's floor, so that one set of constants serves every encoder.
"""

from typing import NamedTuple

import numpy as np

from everken.inference.fitted import FittedModel
from everken.maths.arrays import Array, cosines, lengths_of, namespace
from everken.store.rows import Rows, Windows, unit

_SHARPNESS = 20.0
# A request often runs on. A sentence beside the best that has this much merit is weighed with it.
_RUNS_ON, _RUN_WEIGHT = 0.12, 0.8
_TAUGHT_FILLER_WEIGHT = 0.5
# A window is as common as its likeness to this share of the other classes' examples.
_ECHOING_SHARE = 0.1
# Two e-mails that share a sentence word for word more likely share its boilerplate than its topic.
_MOST_LIKENESS = 0.53
# A photo's cosine to a name varies far less than its cosine to another photo.
_NAME_GAIN = 10.0
_DOUBT_POWER = 1.5


class Decided(NamedTuple):
    embeddings: np.ndarray
    """[N, D], to be scored in place of the rows' own."""
    places: list[tuple[int, ...] | None]
    """Of each long input's deciding window: a span of characters, or a box of pixels."""
    support: np.ndarray
    """[N]: what to multiply familiarity by. At 0 the answer is unknown, even without any."""


def deciding(fitted: FittedModel | None, rows: Rows) -> Decided:
    count = len(rows.labels)
    support = 1.0 - np.array(rows.illegible or np.zeros(count), bool)
    places: list[tuple[int, ...] | None] = [None] * count
    long = [(n, windows) for n, windows in enumerate(rows.windows or ()) if windows]
    if fitted is None or not long:
        return Decided(rows.embeddings, places, support)
    embeddings, classes = rows.embeddings.copy(), directions(fitted)
    for n, windows in long:
        z, are_spans = windows.embeddings.astype(np.float32), windows.are_spans
        embeddings[n], share, run = weighed(z, windows.filler, windows.floor, classes, are_spans)
        support[n] *= share
        first, last = windows.places[run][[0, -1]].tolist()
        places[n] = (first[0], last[1]) if are_spans else tuple(first)
    return Decided(embeddings, places, support)


def weighed(
    z: Array, filler: Array, floor: Array, classes: np.ndarray, are_spans: bool
) -> tuple[Array, Array, Array]:
    """From a query's windows `z [..., W, D]` to its embedding, its support, and which decided.

    Among many sentences, one may resemble a class by chance. Then others resemble other classes
    almost as well, so a text's support falls with their share of the weight. A photo's few squares
    need no such check. A window whose `filler` is infinite counts for nothing.
    """
    xp = namespace(z)
    likeness = cosines(z, classes)
    merit = (xp.max(likeness, axis=-1) - filler) / (1 - floor)
    places = xp.ones_like(merit).cumsum(-1) - 1
    is_best = places == merit.argmax(-1)[..., None]

    def at_best(values: Array) -> Array:
        return (values * is_best).sum(-1)[..., None]

    run = is_best
    if are_spans:  # the first window is the whole text, which runs on into nothing
        stops = ~is_best & ((merit <= _RUNS_ON) | (places == 0) | (at_best(places) == 0))
        passed = (stops * 1).cumsum(-1)
        run = ~stops & (passed == at_best(passed))
    weights = xp.maximum(_weights(merit), xp.ones_like(merit) * run * _RUN_WEIGHT)
    nearest = likeness.argmax(-1)
    share = (weights * (run | (nearest == at_best(nearest)))).sum(-1) / weights.sum(-1)
    return _mean(z, weights), share ** (_DOUBT_POWER if are_spans else 0), run


def directions(fitted: FittedModel) -> np.ndarray:
    """[C, D]: each class's mean or, while it has no example, its name."""
    (count, means, _), names = fitted.statistics.moments, fitted.statistics.names
    if names is not None:
        means = np.where(count[:, None] > 0, means, names[:])
    return unit(means)


class Examples:
    """Taught examples to hold windows against. A short one is a single window."""

    def __init__(self, rows: Rows) -> None:
        parts = [r.windows.embeddings if r.windows else r.embedding[None] for r in rows.each()]
        self.digests = np.array([digest.hex() for digest in rows.digests])
        self._starts = np.cumsum([0, *map(len, parts)])[:-1]
        self._directions = unit(np.concatenate(parts)) if parts else None

    def likeness(self, windows: Windows, but: bytes) -> np.ndarray:
        """[W, N]: each window's cosine to the nearest of each example's, but one example's."""
        if self._directions is None:
            return np.empty((len(windows.places), 0))
        each = unit(windows.embeddings) @ self._directions.T
        return np.maximum.reduceat(each, self._starts, axis=1)[:, self.digests != but.hex()]


def taught_embedding(
    digest: bytes, windows: Windows, name: np.ndarray | None, mates: Examples, others: Examples
) -> np.ndarray:
    """`mates` are of its own class, whose `name` counts as two more of them."""
    own, theirs = mates.likeness(windows, digest), others.likeness(windows, digest)
    if windows.are_spans:
        own = np.minimum(own, 1 - (1 - _MOST_LIKENESS) * (1 - windows.floor[:, None]))
    if name is not None:
        named = unit(windows.embeddings) @ unit(name) * (1 if windows.are_spans else _NAME_GAIN)
        own = np.column_stack([own, named, named])
    merit = -_TAUGHT_FILLER_WEIGHT * windows.filler.astype(np.float32)
    if own.size:
        merit += own.mean(axis=1)
    # With nothing else to go by, a photo's most unusual window is too often its background.
    if theirs.size and (own.size or windows.are_spans):
        echoes = max(1, round(_ECHOING_SHARE * theirs.shape[1]))
        merit -= np.sort(theirs, axis=1)[:, -echoes:].mean(axis=1)
    return _mean(windows.embeddings.astype(np.float32), _weights(merit / (1 - windows.floor)))


def _weights(merit: Array) -> Array:
    xp = namespace(merit)
    return xp.exp(_SHARPNESS * (merit - xp.max(merit, axis=-1, keepdims=True)))


def _mean(z: Array, weights: Array) -> Array:
    """It is as long as they are, since a mean of unit rows would be shorter."""
    length = (lengths_of(z) * weights).sum(-1) / weights.sum(-1)
    total = (weights[..., None] * z).sum(-2)
    return total * (length / lengths_of(total))[..., None]
