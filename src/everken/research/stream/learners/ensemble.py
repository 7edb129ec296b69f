"""VC-BML's components without its mixture: each learns from every task, and all count alike."""

from pydantic import PositiveInt

from everken.research.stream.learners.gaussian import GaussianLearner, GaussianSettings
from everken.research.stream.learners.mixture import TABLE_2


class EnsembleSettings(GaussianSettings):
    components: PositiveInt = 6


class Ensemble(GaussianLearner[EnsembleSettings]):
    settings_type = EnsembleSettings
    published = TABLE_2

    def first_components(self) -> int:
        return self.settings.components


LEARNER = Ensemble
