"""The settings of tuning: one set for photos, and one for texts."""

from dataclasses import dataclass

_LEAST_STEPS = 30


@dataclass(frozen=True)
class Method:
    """docs/papers/methods/tuning.md explains each."""

    blocks: int
    """How many of the encoder's last blocks change."""
    rank: int
    rate: float
    groups: int
    look_alikes: int
    """An episode has so many `groups`, each of so many classes."""
    examples: int
    """Of each class in an episode."""
    scale: float
    """Logits for a unit of cosine."""
    name_scale: float
    name_weight: float
    tokens_kept: float
    epochs: int
    most_steps: int
    shrinking: float

    def strength(self, steps: int) -> float:
        """The share of the trained change that is kept. A long run learns its examples by heart."""
        return (_LEAST_STEPS / max(steps, _LEAST_STEPS)) ** self.shrinking

    def steps(self, examples: int, in_a_step: int) -> int:
        """A run that has the time takes this many, and no more."""
        return min(max(self.epochs * examples // in_a_step, _LEAST_STEPS), self.most_steps)


METHODS = {
    "photos": Method(
        blocks=2,
        rank=16,
        rate=4e-4,
        groups=2,
        look_alikes=6,
        examples=3,
        scale=30.0,
        name_scale=100.0,
        name_weight=0.3,
        tokens_kept=0.2,
        epochs=14,
        most_steps=3000,
        shrinking=0.14,
    ),
    "text": Method(
        blocks=6,
        rank=32,
        rate=1e-3,
        groups=4,
        look_alikes=6,
        examples=3,
        scale=20.0,
        name_scale=20.0,
        name_weight=1.0,
        tokens_kept=0.9,
        epochs=8,
        most_steps=3000,
        shrinking=0.3,
    ),
}
