"""The common ground of the methods that adapt by gradient descent: MAML on K initialisations."""

from dataclasses import replace
from typing import ClassVar, Literal, TypeVar

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from everken.errors import EverkenError
from everken.research.compute.descend import Tree, descend
from everken.research.compute.ranks import Ranks
from everken.research.compute.state import nest, unnest
from everken.research.data.stream import Examples, Tasks
from everken.research.stream.learners.base import (
    ALONE,
    Diagnostics,
    LearnerSettings,
    Opinions,
    Predictor,
    Rng,
    StreamLearner,
)
from everken.research.stream.learners.pairs import Chunk, Pairs, over_pairs
from everken.research.stream.learners.replay import ReplayedGradients, tensors_of
from everken.research.stream.learners.rowwise_adam import RowwiseAdam
from everken.research.stream.network.functional import ConvNet

QUERIES_AT_ONCE = 128
MAX_SUPPORT = 2000
UNLABELLED = -1


class GradientSettings(LearnerSettings):
    inner_steps: NonNegativeInt = 3
    test_steps: NonNegativeInt = 5
    inner_rate: PositiveFloat = 0.1
    second_order: bool = True
    samples: PositiveInt = 5
    noise: Literal["local", "weights"] = "local"
    """Whether a Bayesian method samples each layer's output for each image, or the weights."""


class ReplayableSettings(GradientSettings):
    """For methods that run every pair at every step, and whose losses never wait for the device."""

    cuda_graph: bool = False
    """On one GPU, replay the meta-gradient as one CUDA graph. It pays for small networks."""


G = TypeVar("G", bound=GradientSettings)


class GradientLearner(StreamLearner[G]):
    """MAML. A method overrides what it does differently."""

    settings_type: ClassVar[type[GradientSettings]] = GradientSettings

    def __init__(self, settings: G, rng: Rng, ranks: Ranks = ALONE) -> None:
        super().__init__(settings, rng, ranks)
        self.net = ConvNet(settings.width, settings.ways, settings.size, dtype=self.activation_type)
        self.rows = RowwiseAdam(self.fresh(self.first_components(), rng))
        self._replay: tuple[object, ReplayedGradients] | None = None

    def first_components(self) -> int:
        return 1

    def fresh(self, components: int, rng: Rng) -> Tree:
        """Independent random initialisations."""
        means = [self.net.init(rng.at(k).generator()) for k in range(components)]
        return {"mean": torch.stack(means).to(self.device, self.weight_type)}

    def log_probabilities(self, weights: Tree, x: Tensor, ways: int, chunk: Chunk) -> Tensor:
        """`[L, samples, N, ways]`; point weights give one sample."""
        return self.net(weights["mean"], x)[:, None, :, :ways].log_softmax(-1)

    def loss(self, weights: Tree, examples: Examples, chunk: Chunk) -> Tensor:
        """Each learner's mean cross-entropy, `[L]`."""
        x = unit_range(examples.images)
        return cross_entropy(self.log_probabilities(weights, x, examples.ways, chunk), examples)

    def inner_loss(self, weights: Tree, support: Examples, chunk: Chunk) -> Tensor:
        return self.loss(weights, support, chunk)

    def fit(self, chunk: Chunk, support: Examples, steps: int) -> Tree:
        """Descend from `chunk.start` on each learner's support set."""
        return descend(
            lambda weights, _: self.inner_loss(weights, support, chunk),
            chunk.start,
            steps=steps,
            lr=self.settings.inner_rate,
            second_order=self.settings.second_order and torch.is_grad_enabled(),
        )

    def outer_loss(self, chunk: Chunk, tasks: Tasks) -> Tree:
        """Each pair's `loss`, and whatever else `observe` wants to know of it."""
        adapted = self.fit(chunk, tasks.support, self.settings.inner_steps)
        return {"loss": self.loss(adapted, tasks.query, chunk)}

    def meta_gradients(
        self, tasks: Tasks, rng: Rng, weights: Tensor | None = None
    ) -> tuple[Tree, Tree]:
        """`outer_loss` of the pairs, and its gradient: the mean over tasks, weighted `[K, T]`."""
        self.check_support(tasks.support.ways, tasks.support.labels.shape[1])
        tasks = tasks.to(self.device)
        wanted = isinstance(self.settings, ReplayableSettings) and self.settings.cuda_graph
        if wanted and weights is None and self.device.type == "cuda" and self.ranks.count == 1:
            return self._replayed(tasks, rng)
        return self._differentiate(self._pairs(tasks, rng, weights), tasks)

    def _pairs(self, tasks: Tasks, rng: Rng, weights: Tensor | None = None) -> Pairs:
        if weights is None:
            weights = torch.ones(len(self.rows), len(tasks))
        support, query = tasks.support.labels.shape[1], tasks.query.labels.shape[1]
        # A second-order step keeps its forward and its backward pass until the outer gradient.
        kept = 3 * self.settings.inner_steps * support if self.settings.second_order else 0
        return Pairs(weights / len(tasks), rng, self.ranks, self.at_once(kept + support + query))

    @torch.enable_grad()
    def _differentiate(self, pairs: Pairs, tasks: Tasks) -> tuple[Tree, Tree]:
        def work(chunk: Chunk) -> Tree:
            return self.outer_loss(chunk, Tasks(*map(chunk.select, (tasks.support, tasks.query))))

        return pairs.run(work, self.rows.values)

    def _replayed(self, tasks: Tasks, rng: Rng) -> tuple[Tree, Tree]:
        """Capture afresh whenever anything that the graph has fixed is different."""
        places = [(value.data_ptr(), value.shape) for value in self.parameters()]
        fixed = self.settings, places, [t.shape for t in tensors_of(tasks)], tasks.support.ways
        if self._replay is None or self._replay[0] != fixed:
            self._replay = None  # frees the old graph's memory first
            pairs = self._pairs(tasks, rng)
            self._replay = fixed, ReplayedGradients(self._differentiate, pairs, tasks)
        return self._replay[1](tasks, rng)

    def parameters(self) -> list[Tensor]:
        """The learner's own tensors that `outer_loss` reads."""
        return list(self.rows.values.values())

    def observe(self, tasks: Tasks, rng: Rng) -> Diagnostics:
        found, gradients = self.meta_gradients(tasks, rng)
        self.rows.step(gradients, torch.full((len(self.rows),), self.settings.outer_rate))
        return {"loss": found["loss"].mean().item()}

    def test_fit(self, chunk: Chunk, support: Examples) -> Tree:
        """The weights to predict with, and whatever `log_weights` wants to know."""
        return self.fit(chunk, support, self.settings.test_steps)

    def held_out_loss(self, chunk: Chunk, support: Examples) -> Tensor:
        """`[L]`: adapt without one example of each class, and take the mean loss on those.

        The loss on examples that were adapted to would reward overfitting. A class's only example
        is never held out, so a one-shot task gives zero.
        """
        held = _last_of_several(support.labels)
        rest, held_out = (
            replace(support, labels=support.labels.where(kept, UNLABELLED))
            for kept in (~held, held)
        )
        return self.loss(self.fit(chunk, rest, self.settings.test_steps), held_out, chunk)

    def log_weights(self, found: Tree) -> Tensor:
        """How far to trust each component on each task, `[K, T]`, up to a constant."""
        return found["mean"].new_zeros(found["mean"].shape[:2])

    @torch.no_grad()
    def adapt(self, support: Examples, rng: Rng) -> Predictor:
        self.check_support(support.ways, support.labels.shape[1])
        support = support.to(self.device)
        rows = self.rows.values
        everything = torch.ones(len(rows["mean"]), len(support))
        shots = support.labels.shape[1]
        adapted, _ = over_pairs(
            lambda chunk: self.test_fit(chunk, chunk.select(support)),
            rows,
            everything,
            rng.at("adapt"),
            self.ranks,
            self.at_once(shots),
        )
        log_weights = self.log_weights(adapted).T

        @torch.no_grad()
        def predict(images: Tensor, *, transductive: bool = False) -> Opinions:
            images = images.to(self.device)

            def work(chunk: Chunk) -> Tree:
                weights = {name: v[chunk.components, chunk.tasks] for name, v in adapted.items()}
                if transductive:
                    x = unit_range(images[chunk.inputs])
                    draws = self.test_probabilities(weights, x, support.ways, chunk)
                else:
                    draws = self._independently(weights, support, images, chunk)
                return {"opinion": draws.logsumexp(1).log_softmax(-1)}

            batch = images.shape[1] if transductive else max(shots, QUERIES_AT_ONCE)
            found, _ = over_pairs(
                work, rows, everything, rng.at("predict"), self.ranks, self.at_once(batch)
            )
            return Opinions(found["opinion"].transpose(0, 1), log_weights)

        return predict

    def test_probabilities(self, weights: Tree, x: Tensor, ways: int, chunk: Chunk) -> Tensor:
        return self.log_probabilities(weights, x, ways, chunk)

    def test_draws(self, weights: Tree, chunk: Chunk) -> list[Tensor]:
        """Whole networks `[L, P]` whose predictions are averaged."""
        return [weights["mean"]]

    def _independently(
        self, weights: Tree, support: Examples, images: Tensor, chunk: Chunk
    ) -> Tensor:
        """Normalise by the support set, so that no query's answer depends on another query."""
        draws = []
        for draw in self.test_draws(weights, chunk):
            _, statistics = self.net.measure(draw, unit_range(support.images[chunk.inputs]))
            logits = [
                self.net(draw, unit_range(part[chunk.inputs]), statistics)
                for part in images.split(QUERIES_AT_ONCE, dim=1)
            ]
            draws.append(torch.cat(logits, 1)[..., : support.ways].log_softmax(-1))
        return torch.stack(draws, 1)

    def footprint(self) -> float:
        """The memory of one image's pass, as a multiple of a plain network's."""
        return 1

    def at_once(self, images: int) -> int:
        """How many learners, each holding the passes of `images`, fit in the budget."""
        return learners_within(self.settings.memory_mb, self.net, images * self.footprint())

    def check_support(self, classes: int, photos: int) -> None:
        if classes > self.net.outputs:
            raise EverkenError(
                f"the support set has {classes} classes, but this run's network has "
                f"{self.net.outputs} outputs: train with ways={classes}, or with method=experts, "
                "which takes any number"
            )
        if photos > MAX_SUPPORT:
            raise EverkenError(
                f"the support set has {photos} photos, but gradient methods adapt on one batch of "
                f"at most {MAX_SUPPORT}: use `everken learn` for more"
            )

    def state_dict(self) -> Tree:
        return nest("rows", self.rows.state_dict())

    def load_state_dict(self, state: Tree) -> None:
        self.rows.load_state_dict(unnest("rows", state))


def learners_within(memory_mb: int, net: ConvNet, images: float) -> int:
    """At least one, whatever the budget."""
    # Per activation: two maps kept and two gradients, and a quarter as many 8-byte pool indices.
    per_image = sum(net.activations) * (4 * net.dtype.itemsize + 2) + 12 * 3 * net.size**2
    return max(1, int(memory_mb * 2**20 / (images * per_image)))


def _last_of_several(labels: Tensor) -> Tensor:
    """Marks each class's last example, unless it is the only one."""
    same = labels[:, :, None] == labels[:, None, :]
    return same.tril(-1).any(-1) & ~same.triu(1).any(-1)


def unit_range(images: Tensor) -> Tensor:
    """Stretch each uint8 image to [0, 1], as VC-BML does. A constant image becomes zero."""
    low = images.amin((-3, -2, -1), keepdim=True)
    span = images.amax((-3, -2, -1), keepdim=True) - low
    return (images - low) / span.clamp(min=1)


def cross_entropy(log_probabilities: Tensor, examples: Examples) -> Tensor:
    """`[L, samples, N, ways]` to the mean over samples and labelled examples, `[L]`."""
    labelled = examples.labels != UNLABELLED
    labels = examples.labels.clamp(min=0)[:, None, :, None]
    right = log_probabilities.take_along_dim(labels, dim=-1).mean((1, 3))
    return -(right * labelled).sum(1) / labelled.sum(1).clamp(min=1)
