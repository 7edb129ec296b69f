"""Train from scratch: one Gaussian initialisation, started afresh at every stage."""

from everken.research.stream.learners.base import Rng
from everken.research.stream.learners.gaussian import GaussianLearner, GaussianSettings
from everken.research.stream.learners.rowwise_adam import RowwiseAdam


class TrainFromScratch(GaussianLearner[GaussianSettings]):
    settings_type = GaussianSettings

    def begin_stage(self, rng: Rng) -> None:
        self.rows = RowwiseAdam(self.fresh(1, rng))
        self.promote()


LEARNER = TrainFromScratch
