"""The chance that a guess at a pile's item is right.

Held-out examples cannot tell: `suggest` picks them to be unlike each other, so each is much harder
to guess from the rest than the pile is. The evidence is instead weighed by a logistic regression,
which `benchmarks/accuracy/pile.py` fits on piles whose labels are known.
"""

import math

import numpy as np
from scipy.special import expit, logit

from everken.pile.spreading import Votes

WEIGHTS = {"vote": 1.42, "support": -0.47, "crowding": -1.45, "agreement": 1.71, "constant": -0.68}
_STRANGER = 0.25
"""The chance that an item which is unlike any example is of a taught class after all."""
_FALSE_ALARMS, _MOST_FALSE = 0.05, 0.8
_UNSEEN_WEIGHT = 0.25
# Of familiarity. Items that cannot be judged count with the highest.
_BANDS = (0.01, 0.05, 0.2)
# Items of taught classes may be this many times as often unfamiliar as held-out ones are.
_MOST_SHIFT = 3.0
# For each item in a new group, beyond the usual share, this many may belong to no class.
_USUALLY_GROUPED, _STRANGERS_PER_GROUPED = 0.03, 1.5
# How far the mean chance errs upwards and downwards, in standard deviations of one answer.
_TOO_HIGH, _TOO_LOW = 0.08, 0.045
_STANDARD_ERRORS = 1.5


def evidence(votes: Votes) -> np.ndarray:
    """One row for each item, and one column for each of the `WEIGHTS`."""
    odds = logit(np.clip(votes.vote, 1e-3, 1 - 1e-3))
    constant = np.ones(len(odds))
    return np.column_stack([odds, votes.support, votes.crowding, votes.agreement, constant])


def chance_if_taught(votes: Votes) -> np.ndarray:
    """Supposing that the item's class is one of the model's."""
    return expit(evidence(votes) @ np.array(list(WEIGHTS.values())))


def chance_of_a_class(familiarity: np.ndarray) -> np.ndarray:
    """The most that each item's familiarity allows for its being of a taught class.

    The familiar items bound how many of the others can be, so in a foreign pile none is.
    """
    band, widths = np.digitize(familiarity, _BANDS), np.diff([0, *_BANDS, 1])
    counts = np.bincount(band, minlength=len(widths))
    # Familiarity is uniform over the items of taught classes.
    explained = _MOST_SHIFT * (counts[-1] + 1) * widths / widths[-1]
    return np.minimum(explained / np.maximum(counts, 1), [_STRANGER, 1, 1, 1])[band]


def right_range(chances: np.ndarray, grouped: float) -> tuple[float, float]:
    """Between how many of these guesses are right, in about nine piles of ten.

    `chances` allow only for the strangers that are plain to see. Others hide among the taught
    classes, and are the more, the larger the share of the pile that is `grouped` as new.
    """
    if not (count := len(chances)):
        return 0.0, 0.0
    right = float(chances.sum())
    hidden = min(_STRANGERS_PER_GROUPED * max(grouped - _USUALLY_GROUPED, 0.0), 1.0)
    luck = _STANDARD_ERRORS * float(np.sum(chances * (1 - chances))) ** 0.5
    spread = (right * (count - right)) ** 0.5
    low, high = right * (1 - hidden) - _TOO_HIGH * spread - luck, right + _TOO_LOW * spread + luck
    return max(math.floor(low), 0), min(math.ceil(high), count)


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
