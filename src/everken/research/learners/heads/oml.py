"""OML's test procedure: a two-layer head on the frozen backbone.

Its authors start both layers afresh and train both. With the meta-learnt hidden layer kept, that
layer is frozen too, and only a fresh output layer is trained.
"""

from everken.research.learners.heads.base import Options
from everken.research.learners.heads.perceptron import Perceptron

RATES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1)


def build(options: Options) -> Perceptron:
    if options.kept_layer:
        return Perceptron(options.rate, hidden=[], frozen=options.kept_layer)
    return Perceptron(options.rate, hidden=[options.hidden])
