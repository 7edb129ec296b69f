"""BOMVI: one Gaussian over initialisations, whose mean adapts as in MAML."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from everken.research.compute.descend import Tree
from everken.research.data.stream import Examples, Tasks
from everken.research.stream.learners.gaussian import GaussianLearner, GaussianSettings
from everken.research.stream.learners.gradient import GradientLearner, cross_entropy, unit_range
from everken.research.stream.learners.pairs import Chunk


class BomviSettings(GaussianSettings):
    components: PositiveInt = 1
    """More make an ensemble, whose members count alike."""
    inner_steps: NonNegativeInt = 5
    samples: PositiveInt = 20
    log_variance: float = -5.0
    kl_weight: NonNegativeFloat = 1.0
    outer_kl_scale: NonNegativeFloat = 1 / (100 * 20 * 32)
    unadapted_weight: NonNegativeFloat = 1.0
    """What a support example's loss before adaptation counts for, beside a query's after it."""


class Bomvi(GaussianLearner[BomviSettings]):
    settings_type = BomviSettings

    # Adaptation and prediction use the mean alone.
    test_probabilities = GradientLearner.log_probabilities
    test_draws = GradientLearner.test_draws

    def first_components(self) -> int:
        return self.settings.components

    def inner_loss(self, weights: Tree, support: Examples, chunk: Chunk) -> Tensor:
        x = unit_range(support.images)
        return cross_entropy(self.test_probabilities(weights, x, support.ways, chunk), support)

    def outer_loss(self, chunk: Chunk, tasks: Tasks) -> Tree:
        adapted = self.fit(chunk, tasks.support, self.settings.inner_steps)
        shots, queries = tasks.support.labels.shape[1], tasks.query.labels.shape[1]
        before = self.loss(chunk.start, tasks.support, chunk)
        before = shots * self.settings.unadapted_weight * before
        after = queries * self.loss(adapted, tasks.query, chunk)
        return {"loss": (before + after) / (shots + queries) + self.outer_divergence(chunk)}


LEARNER = Bomvi
