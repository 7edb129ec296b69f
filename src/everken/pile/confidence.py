"""The chance that a guess at a pile's item is right.

Held-out examples cannot tell: `suggest` picks them to be unlike each other, so each is much harder
to guess from the rest than the pile is. The evidence is instead weighed by a logistic regression,
which `benchmarks/accuracy/pile.py` fits on piles whose labels are known.
"""

import numpy as np
from scipy.special import expit, logit

from everken.pile.spreading import Votes

WEIGHTS = {"vote": 1.42, "support": -0.47, "crowding": -1.45, "agreement": 1.71, "constant": -0.68}
STRANGER = 0.25
"""The chance that an item which is unlike any example is of a taught class after all."""
_FALSE_ALARMS, _MOST_FALSE = 0.05, 0.8
_UNSEEN_WEIGHT = 0.25


def evidence(votes: Votes) -> np.ndarray:
    """One row for each item, and one column for each of the `WEIGHTS`."""
    odds = logit(np.clip(votes.vote, 1e-3, 1 - 1e-3))
    constant = np.ones(len(odds))
    return np.column_stack([odds, votes.support, votes.crowding, votes.agreement, constant])


def chance_if_taught(votes: Votes) -> np.ndarray:
    """Supposing that the item's class is one of the model's."""
    return expit(evidence(votes) @ np.array(list(WEIGHTS.values())))


def false_alarm_share(grouped: float) -> float:
    """How much of the new groups is of taught classes, when they hold that share of the pile.

    A little of any pile is grouped by mistake, so a few groups mean less than many.
    """
    return _FALSE_ALARMS / max(grouped, _FALSE_ALARMS / _MOST_FALSE)


def unseen_share(counts: np.ndarray) -> float:
    """Roughly how much of a pile is of untaught classes that hide among the taught ones.

    As in Good and Turing's estimate, the more examples are alone in their class, the more classes
    are still to be found. One example of every class is a design, and says nothing.
    """
    if counts.max() <= 1:
        return 0.0
    return _UNSEEN_WEIGHT * float(np.count_nonzero(counts == 1) / counts.sum()) ** 2
