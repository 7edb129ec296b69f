"""The pooled head's fit after a small change, worked out from its fit before."""

from typing import NamedTuple

import numpy as np

from everken.heads.base import Scorer
from everken.heads.pooled import Pooled, ridge_of
from everken.maths import low_rank
from everken.maths.low_rank import REFIT_FROM_RANK, Update
from everken.maths.moments import Moments, Statistics, summed, take
from everken.maths.patched import carried_over
from everken.maths.scales import class_lengths, needs_taming

# Each update adds float32 rounding error, which a fresh fit clears.
_MOST_UPDATES = 256


class Updatable(NamedTuple):
    """A fit to classes that have no names and needed no taming."""

    scorer: Pooled
    totals: Moments
    """The `summed` moments, which are all that the head needs besides its whitening."""
    scatter: np.ndarray
    updates: int = 0

    @classmethod
    def of(cls, scorer: Scorer, statistics: Statistics) -> "Updatable | None":
        if not isinstance(statistics.scatter, np.ndarray) or statistics.names is not None:
            return None
        if type(scorer) is Pooled and scorer.safe_length:
            return cls(scorer, summed(statistics.moments), statistics.scatter)
        return None

    def after(
        self, sources: np.ndarray, fresh: Moments, scatter: np.ndarray
    ) -> tuple["Updatable", Update] | None:
        """The fit to this scatter, and to classes that are `carried_over` from these or `fresh`.

        None where only a fresh fit gives the right answer, or is as quick. This one stays usable.
        """
        old = self.scorer
        if len(fresh.count) >= REFIT_FROM_RANK or self.updates >= _MOST_UPDATES:
            return None
        pairs = zip(self.totals, summed(fresh), strict=True)
        totals = Moments(*(carried_over(part, sources, new) for part, new in pairs))
        # With no variance within classes, the ridge would depend on more than the totals.
        if not totals.squares.any() or needs_taming(totals):
            return None
        if ridge_of(Statistics(totals, scatter), old.settings) != old.whitening.ridge:
            return None
        update = low_rank.updated(old.whitening, sources, fresh.mean, scatter - self.scatter)
        if update is None:
            return None
        scorer = Pooled(update.whitening, totals, old.hints, safe_length=old.safe_length)
        return Updatable(scorer, totals, scatter, self.updates + 1), update


def updated_in_place(
    old: Pooled, statistics: Statistics, changed: np.ndarray, gain: np.ndarray
) -> Pooled | None:
    """`fit(statistics)`, given that only the `changed` classes differ or are appended, and that
    the scatter grew by gainᵀ gain. None where a fresh fit is needed or as quick.

    The rows of `old` are reused, so it must not be called again.
    """
    moments = statistics.moments
    too_long = class_lengths(take(moments, changed)).max() >= old.safe_length
    if too_long or ridge_of(statistics, old.settings) != old.whitening.ridge:
        return None
    whitening = low_rank.updated_in_place(old.whitening, moments.mean, changed, gain)
    if whitening is None:
        return None
    return Pooled(whitening, moments, old.hints, safe_length=old.safe_length)
