"""FTML without its task buffer: MAML whose one initialisation carries on through the stream."""

from pydantic import PositiveInt

from everken.research.stream.learners.gradient import GradientLearner, ReplayableSettings


class FtmlSettings(ReplayableSettings):
    components: PositiveInt = 1
    """More make an ensemble, whose members count alike."""


class Ftml(GradientLearner[FtmlSettings]):
    settings_type = FtmlSettings

    def first_components(self) -> int:
        return self.settings.components


LEARNER = Ftml
