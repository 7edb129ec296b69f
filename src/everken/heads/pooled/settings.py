"""What the pooled head takes from an encoder's `head_settings`."""

from dataclasses import dataclass, fields

import numpy as np

from everken.heads.base import Hints


@dataclass(frozen=True)
class Settings:
    """docs/papers/methods/names.md defines each. `benchmarks.accuracy.names` fits them."""

    ridge: float = 1.0
    """The ridge, as a multiple of the within-class variance."""
    own_variance_weight: float = 0.0
    """How much each class's own variances count beside the shared covariance."""
    scale: float = 20.0
    """Log-odds for a unit of cosine, before the two powers below."""
    shots_power: float = 0.0
    classes_power: float = 0.0
    one_shot_factor: float = 1.0
    """Multiplies that while every class has one example."""

    distance_weight: float = 0.25
    """This and the next weigh parts of typicality against the best score."""
    lead_weight: float = 1.0

    agreement: float = 0.45
    """The correlation between good names and their classes' means."""
    name_weight: float = 2.0
    """How many examples such a name is worth."""
    one_shot_gain: float = 0.0
    """While every class has one example, that grows by this times the classes' noise."""
    variance: float = 0.0
    """An example's usual squared distance from its class's mean, or 0 if that is not known."""
    name_share: float = 0.3
    """The share of a name's squared length that lies where examples can."""
    name_gap_weight: float = 0.0
    """Typicality's weight on matching a class's name worse than its own examples do."""
    common_gap_weight: float = 0.0
    """The same, for what all the names have in common."""
    nameable_weight: float = 0.0
    """Typicality's weight on a gap that lies along the differences between names."""
    name_scale: float = 30.0
    """Log-odds for a unit of cosine to a name, for classes without examples."""
    far_weight: float = 2.0
    """Their gain in log-odds as a query moves away from every taught class."""

    fitted: bool = False
    """Whether these were fitted on episodes, so that scores are log-odds as they stand."""

    def log_odds_per_cosine(self, count: np.ndarray) -> float:
        """Mean shots and classes are held to the range that episodes cover."""
        shots, classes = min(float(count.mean()), 15.0), min(max(len(count), 5), 100)
        by_shots = shots**self.shots_power if shots > 1 else self.one_shot_factor
        return self.scale * by_shots * (classes / 20) ** self.classes_power

    @classmethod
    def of(cls, hints: Hints) -> "Settings":
        """Other keys are ignored: a stored model may carry some that are no longer used."""
        known = {field.name for field in fields(cls)}
        given = {name: value for name, value in hints.settings.items() if name in known}
        return cls(**given | {"fitted": "scale" in given})
