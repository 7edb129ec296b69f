"""FTML without its task buffer: MAML whose one initialisation carries on through the stream."""

from dataclasses import dataclass

from everken.research.learners.stream.gradient import GradientLearner, GradientSettings


@dataclass(frozen=True)
class FtmlSettings(GradientSettings):
    components: int = 1  # more make an ensemble, whose members count alike


class Ftml(GradientLearner[FtmlSettings]):
    settings_type = FtmlSettings

    def first_components(self) -> int:
        return self.settings.components


LEARNER = Ftml
