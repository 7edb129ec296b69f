"""Train on everything: start afresh at every stage, on all the data sets met so far."""

from everken.research.stream.learners.tfs import TrainFromScratch


class TrainOnEverything(TrainFromScratch):
    replays = True


LEARNER = TrainOnEverything
