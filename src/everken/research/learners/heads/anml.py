"""ANML's test procedure: a fresh linear layer on the frozen, gated features."""

from everken.research.learners.heads.base import Options
from everken.research.learners.heads.perceptron import Perceptron

RATES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1)


def build(options: Options) -> Perceptron:
    return Perceptron(options.rate, hidden=[])
