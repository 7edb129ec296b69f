"""A large array with a few rows replaced, added or dropped, not copied until it must be."""

import numpy as np

from everken.maths.arrays import Array

_MOST_FRESH = 1 / 8


class Patched:
    """Row n is row `places[n]` of `base` and `fresh` laid end to end. Index it with row numbers."""

    def __init__(self, base: np.ndarray, fresh: np.ndarray, places: np.ndarray) -> None:
        self.base, self.fresh, self.places = base, fresh, places

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        places = self.places[rows]
        picked = self.base.take(places, axis=0, mode="clip")
        is_fresh = places >= len(self.base)
        picked[is_fresh] = self.fresh[places[is_fresh] - len(self.base)]
        return picked


def patched(old: Array, sources: np.ndarray, fresh: np.ndarray) -> Array:
    """As `carried_over`, but the answer may be `Patched`, as may `old`. `[:]` makes it an array."""
    if not isinstance(old, Patched):
        old = Patched(old, old[:0], np.arange(len(old)))
    numbers = len(old.base) + len(old.fresh) + np.arange(len(fresh))
    places = carried_over(old.places, sources, numbers)
    new = Patched(old.base, np.concatenate([old.fresh, fresh]), places)
    return new[:] if len(new.fresh) > _MOST_FRESH * len(new.base) else new


def carried_over(old: np.ndarray, sources: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """Row n is `old[sources[n]]` or, where that is −1, the next row of `fresh`."""
    new = old.take(sources, axis=0)
    new[sources < 0] = fresh
    return new


def new_numbers(sources: np.ndarray, rows: int) -> np.ndarray:
    """Where each of so many old rows is `carried_over` to, or −1."""
    numbers = np.full(rows, -1)
    numbers[sources[sources >= 0]] = np.flatnonzero(sources >= 0)
    return numbers
