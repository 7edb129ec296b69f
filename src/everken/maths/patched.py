"""A large array with a few rows replaced, added or dropped, not copied until it must be."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from everken.maths.arrays import Array

_MOST_FRESH = 1 / 4


@dataclass(frozen=True, eq=False)
class Patched:
    """Row n is row `places[n]` of `base` and `fresh` laid end to end. Indexing gives an array."""

    base: np.ndarray
    fresh: np.ndarray
    places: np.ndarray
    ids: np.ndarray
    """A row keeps its id until it changes, so that work done on it can be reused."""
    totals: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Patched":
        ids = np.random.default_rng().integers(2**63, size=len(rows))
        return cls(rows, rows[:0], np.arange(len(rows)), ids, row_totals(rows))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.places), self.base.shape[1]

    def __getitem__(self, rows: Any) -> np.ndarray:
        places = self.places[rows]
        if np.array_equal(places, np.arange(len(self.base))):
            return self.base
        picked = self.base.take(places, axis=0, mode="clip")
        is_fresh = places >= len(self.base)
        picked[is_fresh] = self.fresh[places[is_fresh] - len(self.base)]
        return picked


def row_totals(rows: Array) -> np.ndarray:
    """[C, 2]: each row's sum and squared length."""
    if isinstance(rows, Patched):
        return rows.totals
    return np.column_stack([np.einsum("cd->c", rows), np.einsum("cd,cd->c", rows, rows)])


def carried_over(old: Array, sources: np.ndarray, fresh: np.ndarray) -> Array:
    """Row n is `old[sources[n]]` or, where that is −1, the next row of `fresh`.

    The answer is `Patched` if `old` is.
    """
    if (sources < 0).all():
        return Patched.of(fresh) if isinstance(old, Patched) else fresh
    if not isinstance(old, Patched):
        new = old.take(sources, axis=0)
        new[sources < 0] = fresh
        return new
    added = Patched.of(fresh)
    places = carried_over(old.places, sources, len(old.base) + len(old.fresh) + added.places)
    ids = carried_over(old.ids, sources, added.ids)
    totals = carried_over(old.totals, sources, added.totals)
    new = Patched(old.base, np.concatenate([old.fresh, fresh]), places, ids, totals)
    if len(new.fresh) > _MOST_FRESH * len(new.base):
        return Patched(new[:], fresh[:0], np.arange(len(places)), ids, totals)
    return new


def sources_of(ids: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Each id's place among the `earlier` ones, or −1."""
    order = np.argsort(earlier)
    places = order.take(np.searchsorted(earlier, ids, sorter=order), mode="clip")
    return np.where(earlier[places] == ids, places, -1)
