"""A long input's embedded windows, each with its likeness to the stock phrases of any e-mail."""

from pathlib import Path

import numpy as np

from everken.embed.cutting import Place
from everken.embed.sentences import is_quoted
from everken.encoders import Encoder
from everken.encoders.text.tokens import Covered
from everken.forking import ForkSafeLock
from everken.maths.arrays import Array, cosines, namespace
from everken.store.rows import Windows, unit

WINDOWS_VERSION = " windows 5"
"""Raise it whenever the cuts or filler.txt change, so that no cached windows are stale."""

_HIGHEST_FLOOR = 0.9
# A quoted line is someone else's, or an earlier request. It decides only if nothing else does.
_QUOTED = 0.35


class Filler:
    """Each text encoder's embeddings of the stock phrases, made when its first long text comes."""

    def __init__(self) -> None:
        self._embedded: dict[Encoder, np.ndarray] = {}
        self._lock = ForkSafeLock()

    def of(self, encoder: Encoder) -> np.ndarray | None:
        if encoder.spec.reads != "text":
            return None
        with self._lock:
            if encoder not in self._embedded:
                phrases = Path(__file__).with_name("filler.txt").read_text("utf-8").splitlines()
                prepared = [encoder.prepare(Covered(one), "a stock phrase") for one in phrases]
                self._embedded[encoder] = unit(encoder.encode(prepared))
            return self._embedded[encoder]


def filler_cosines(z: Array, quoted: Array, filler: np.ndarray) -> tuple[Array, float]:
    """The `filler` and the `floor` of `Windows`, for embeddings `z [..., W, D]`."""
    floor = min(float(np.square(filler.mean(axis=0)).sum()), _HIGHEST_FLOOR)
    return namespace(z).max(cosines(z, filler), axis=-1) + _QUOTED * (1 - floor) * quoted, floor


def windows_of(
    embeddings: np.ndarray, places: list[Place], text: str | None, filler: np.ndarray | None
) -> Windows:
    columns = np.zeros((2, len(places)), np.float16)
    if text and filler is not None:
        quoted = np.array([is_quoted(text, place[0]) for place in places])
        columns[0], columns[1] = filler_cosines(embeddings, quoted, filler)
    largest = np.finfo(np.float16).max
    halved = embeddings.clip(-largest, largest).astype(np.float16)
    return Windows(halved, np.array(places, np.int32), *columns)
