"""No training at all: the backbone as it was initialised."""

from everken.research.episodic.learners.base import EpisodicLearner


class Random(EpisodicLearner):
    @property
    def steps(self) -> int:
        return 0


LEARNER = Random
