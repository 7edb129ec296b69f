"""Which windows of a long input answer for it: those that the model knows best."""

from typing import NamedTuple

import numpy as np

from everken.inference.fitted import FittedModel
from everken.store.rows import Rows, Windows

_SHARPNESS = 20.0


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
    embeddings, means = rows.embeddings.copy(), _unit(fitted.statistics.moments.mean)
    for n, windows in long:
        merit = (_unit(windows.embeddings) @ means.T).max(axis=1) - windows.filler
        embeddings[n] = pooled(windows, merit)
        place = tuple(windows.places[merit.argmax()].tolist())
        places[n] = place if place[3] else place[:2]
    return Decided(embeddings, places, support)


def pooled(windows: Windows, merit: np.ndarray) -> np.ndarray:
    """Their mean, weighted towards the best, and as long as they are."""
    z, weights = windows.embeddings.astype(np.float32), np.exp(_SHARPNESS * (merit - merit.max()))
    return _unit(weights @ z) * np.average(np.linalg.norm(z, axis=1), weights=weights)


def _unit(z: np.ndarray) -> np.ndarray:
    z = z.astype(np.float32)
    return z / np.maximum(np.linalg.norm(z, axis=-1, keepdims=True), 1e-12)
