"""Which windows stand for a long input: those that the model knows best.

Each window has a merit, and the input's embedding is their mean under a softmax of it. A query's
window has merit by resembling a class. A taught one has it by resembling its class's other
examples more than it does the other classes'. Resembling a stock phrase counts against either.
Cosines are measured from the encoder's floor, so that one set of constants serves every encoder.
"""

from typing import NamedTuple

import numpy as np

from everken.inference.fitted import FittedModel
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
    """Among many sentences, one may resemble a class by chance. Then others resemble other classes
    almost as well, so a text's support falls with their share of the weight. A photo's few squares
    need no such check."""
    count = len(rows.labels)
    support = 1.0 - np.array(rows.illegible or np.zeros(count), bool)
    places: list[tuple[int, ...] | None] = [None] * count
    long = [(n, windows) for n, windows in enumerate(rows.windows or ()) if windows]
    if fitted is None or not long:
        return Decided(rows.embeddings, places, support)
    embeddings, classes = rows.embeddings.copy(), _directions(fitted)
    for n, windows in long:
        likeness = unit(windows.embeddings) @ classes.T
        merit = (likeness.max(axis=1) - windows.filler) / (1 - windows.floor)
        nearest = likeness.argmax(axis=1)
        weights, run = _weights(merit), _run(windows, merit)
        weights[run] = np.maximum(weights[run], _RUN_WEIGHT)
        embeddings[n], agrees = _mean(windows, weights), nearest == nearest[merit.argmax()]
        agrees[run] = True
        if windows.are_spans:
            support[n] *= np.average(agrees, weights=weights) ** _DOUBT_POWER
        first, last = windows.places[run][[0, -1]].tolist()
        places[n] = (first[0], last[1]) if windows.are_spans else tuple(first)
    return Decided(embeddings, places, support)


def _directions(fitted: FittedModel) -> np.ndarray:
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
        cosines = unit(windows.embeddings) @ self._directions.T
        return np.maximum.reduceat(cosines, self._starts, axis=1)[:, self.digests != but.hex()]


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
    return _mean(windows, _weights(merit / (1 - windows.floor)))


def _weights(merit: np.ndarray) -> np.ndarray:
    return np.exp(_SHARPNESS * (merit - merit.max()))


def _run(windows: Windows, merit: np.ndarray) -> slice:
    """The best window, with the sentences that it runs on into."""
    first = last = int(merit.argmax())
    if windows.are_spans and first:  # the first window is the whole text
        while first > 1 and merit[first - 1] > _RUNS_ON:
            first -= 1
        while last + 1 < len(merit) and merit[last + 1] > _RUNS_ON:
            last += 1
    return slice(first, last + 1)


def _mean(windows: Windows, weights: np.ndarray) -> np.ndarray:
    """It is as long as they are, since a mean of unit rows would be shorter."""
    z = windows.embeddings.astype(np.float32)
    length = np.average(np.linalg.norm(z, axis=1), weights=weights)
    return unit(weights @ z) * np.float32(length)
