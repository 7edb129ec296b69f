"""A growing mixture of GeMCL encoders, which adapt to a task in closed form."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from everken.heads.base import Hints
from everken.heads.gemcl import scores
from everken.maths.gamma import Prior
from everken.maths.moments import moments_of
from everken.nets.episodes import EpisodeShape
from everken.research.compute.descend import Tree
from everken.research.compute.muon import orthogonalise
from everken.research.compute.ranks import Ranks
from everken.research.compute.state import nest, unnest
from everken.research.data.images import ImageSet
from everken.research.data.stream import Examples, Tasks
from everken.research.stream.learners.base import (
    ALONE,
    Diagnostics,
    LearnerSettings,
    Opinions,
    Predictor,
    Rng,
    StreamLearner,
    shares,
)
from everken.research.stream.learners.experts_classifier import export_experts, learn_all_classes
from everken.research.stream.learners.experts_voting import Voters, centred
from everken.research.stream.learners.gate import WAIT, Gate, class_sums, image_statistics
from everken.research.stream.learners.gradient import cross_entropy, learners_within
from everken.research.stream.learners.pairs import Chunk, over_pairs
from everken.research.stream.learners.rowwise_adam import RowwiseAdam
from everken.research.stream.network.functional import BLOCKS, ConvNet

PRIOR_SHAPE = 100.0


class ExpertsSettings(LearnerSettings):
    components: PositiveInt = 6
    """At most."""
    outer_rate: PositiveFloat = 3e-3
    backbone: Literal["conv4", "conv4-lean"] = "conv4-lean"
    muon_rate: NonNegativeFloat = 0.02
    """0 leaves every weight to Adam."""
    tasks_per_update: PositiveInt = 1
    folds: PositiveInt = 1
    """How many times a training task is scored, each time with other images as its support set."""
    averaging: NonNegativeFloat = 0.1
    """Roughly the latest share of an expert's steps that it predicts with."""
    normalise_by: Literal["training", "support"] = "training"
    """Whose statistics batch norm predicts with: the expert's training images', or the task's."""
    keep_untrained: bool = False
    """Let the initial network vote too, for images that are unlike any expert's."""
    untrained_depth: Annotated[int, Field(ge=1, le=BLOCKS)] = BLOCKS
    """The block whose output is the untrained network's embedding."""
    prior_rate: PositiveFloat = 300.0
    test_prior_rate: NonNegativeFloat = 0.0
    """0 predicts with `prior_rate`."""
    tau: NonNegativeFloat = 3.0
    gate: Literal["stream", "boundaries"] = "stream"
    concentration: PositiveFloat = 1.0
    window: PositiveInt = 16
    patience: PositiveInt = 6
    margin: PositiveFloat = 0.7

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.patience > self.window:
            raise ValueError("patience cannot exceed window, or nothing would ever grow")
        if self.keep_untrained and self.normalise_by != "support":
            raise ValueError("keep_untrained needs normalise_by=support: set it to false")
        return self


class Experts(StreamLearner[ExpertsSettings]):
    settings_type = ExpertsSettings
    any_ways = True
    shaping = ("width", "size", "ways", "gate", "backbone")

    def __init__(self, settings: ExpertsSettings, rng: Rng, ranks: Ranks = ALONE) -> None:
        super().__init__(settings, rng, ranks)
        lean = settings.backbone == "conv4-lean"
        self.net = ConvNet(settings.width, 0, settings.size, dtype=self.activation_type, lean=lean)
        self.prior = Prior(PRIOR_SHAPE, settings.test_prior_rate or settings.prior_rate)
        first = self.net.init(rng.generator())[None].to(self.device, self.weight_type)
        self.rows, self.untrained = RowwiseAdam({"mean": first}), first.clone()
        statistics = first.new_tensor([0, 1])[:, None].repeat(1, BLOCKS, 1, settings.width)
        # What predicts: running averages of the trained weights and of batch norm's statistics.
        self.averaged = {"mean": first.clone(), "statistics": statistics}
        self.gate = Gate(
            cap=settings.components,
            concentration=settings.concentration,
            window=settings.window,
            patience=settings.patience,
            margin=settings.margin,
        )
        self.told_of_boundary = False

    def begin_stage(self, rng: Rng) -> None:
        self.told_of_boundary = self.settings.gate == "boundaries"

    def observe(self, tasks: Tasks, rng: Rng) -> Diagnostics:
        tasks = tasks.to(self.device)
        owners = torch.tensor(self._route(tasks))
        owned = (owners == torch.arange(len(self.rows))[:, None]).to(self.weight_type)
        loss, group = 0.0, self.settings.tasks_per_update
        for first in range(0, len(tasks), group):
            if (part := owned[:, first : first + group]).any():
                loss += self._update(tasks[first : first + group], part.to(self.device), rng)
        trained = max(1.0, owned.sum().item())
        return {
            "loss": loss / trained,
            "experts": len(self.rows),
            "waited": (owners == WAIT).float().mean().item(),
            **shares(owned.sum(1) / trained),
        }

    def _route(self, tasks: Tasks) -> list[int]:
        """The expert that each task trains, starting new ones on the way."""
        if self.settings.gate == "boundaries":
            if self.told_of_boundary and len(self.rows) < self.settings.components:
                self._spawn(tasks)
            self.told_of_boundary = False
            return [len(self.rows) - 1] * len(tasks)
        owners = []
        labels = torch.cat([tasks.support.labels, tasks.query.labels], 1).cpu().numpy()
        for task, statistics in enumerate(image_statistics(_images(tasks)).cpu().numpy()):
            owners.append(self.gate.route(class_sums(statistics, labels[task])))
            if owners[-1] == len(self.rows):
                self._spawn(tasks[task : task + 1])
        return owners

    def _spawn(self, tasks: Tasks) -> None:
        """Copy the expert that best predicts the held-out labels of `tasks`."""
        opinions = self.adapt(tasks.support, Rng())(tasks.query.images).components
        opinions = opinions[:, : len(self.rows)]  # without the untrained network's
        labels = tasks.query.labels[:, None, :, None]
        parent = int(opinions.take_along_dim(labels, dim=-1).mean((0, 2, 3)).argmax())
        self.rows.append({"mean": self.averaged["mean"][parent]})
        self.averaged = {
            name: torch.cat([value, value[parent, None]]) for name, value in self.averaged.items()
        }

    def _update(self, tasks: Tasks, owned: Tensor, rng: Rng) -> float:
        """One Adam step for each expert that owns a task in `owned [K, T]`; the summed loss."""
        images = _images(tasks)

        def work(chunk: Chunk) -> Tree:
            z, statistics = self.net.measure(chunk.start["mean"], centred(images[chunk.tasks]))
            return {"loss": self._loss(z, tasks[chunk.tasks]), "statistics": statistics}

        busy = owned.any(1)
        weights = owned / owned.sum(1, keepdim=True).clamp(min=1)
        at_once = learners_within(self.settings.memory_mb, self.net, images.shape[1])
        with torch.enable_grad():
            found, gradients = over_pairs(work, self.rows.values, weights, rng, self.ranks, at_once)
        redirect = self._orthogonal if self.settings.muon_rate else None
        self.rows.step(gradients, self.settings.outer_rate * busy, redirect)
        latest = {
            "mean": self.rows.values["mean"],
            "statistics": torch.einsum("kt,kt...->k...", weights, found["statistics"]),
        }
        pace = busy / (1 + self.settings.averaging * (self.rows.steps - 1).clamp(min=0))
        for name, value in self.averaged.items():
            value.lerp_(latest[name], pace.view(-1, *[1] * (value.ndim - 1)))
        return float(found["loss"].sum())

    def _loss(self, z: Tensor, tasks: Tasks) -> Tensor:
        """GeMCL's loss `[L]` from the embeddings `[L, N, D]` of each task's support and queries."""
        support, ways = tasks.support.labels.shape[1], tasks.support.ways
        rows = _fold_rows(tasks, self.settings.folds)
        z = z[:, None].take_along_dim(rows[..., None], dim=2)
        labels = tasks.support.labels[:, None].expand(-1, rows.shape[1], -1)
        prior = Prior(PRIOR_SHAPE, self.settings.prior_rate)
        densities = scores(moments_of(z[:, :, :support], labels, ways), z[:, :, support:], prior)
        return cross_entropy(densities.log_softmax(-1), tasks.query)

    def _orthogonal(self, update: Tensor, momentum: Tensor) -> Tensor:
        """Muon: the inner convolutions move along their orthogonalised momentum, not Adam's."""
        updates, momenta = self.net.unpack(update), self.net.unpack(momentum)
        ratio = self.settings.muon_rate / self.settings.outer_rate
        for name in (f"kernel{block}" for block in range(1, BLOCKS)):
            for row, matrix in zip(updates[name], momenta[name].flatten(2), strict=True):
                row.copy_(ratio * orthogonalise(matrix).view_as(row))
        return update

    def embed(self, images: Tensor) -> Tensor:
        """uint8 `[..., N, C, H, W]` to every expert's embeddings, `[..., K, N, D]`."""
        return self._experts().embed(images, self.averaged["statistics"])

    def _experts(self) -> Voters:
        return Voters(self.net, self.averaged["mean"], self.prior)

    def _untrained(self) -> Voters:
        net = replace(self.net, depth=self.settings.untrained_depth)
        # Without a wider prior, its many correlated features would drown the experts' votes.
        prior = Prior(PRIOR_SHAPE, self.prior.rate * net.dim / self.net.dim)
        return Voters(net, self.untrained[:, : net.weight_count], prior)

    def adapt(self, support: Examples, rng: Rng) -> Predictor:
        support = support.to(self.device)
        frozen = self.averaged["statistics"] if self.settings.normalise_by == "training" else None
        taught = [self._experts().learn(support, frozen)]
        if self.settings.keep_untrained:
            taught.append(self._untrained().learn(support))
        log_weights = self.settings.tau * torch.cat([each.fit for each in taught], 1)

        def predict(images: Tensor, *, transductive: bool = False) -> Opinions:
            # Class moments are in the support's normalisation, so queries must share it.
            votes = torch.cat([each.vote(images) for each in taught], 1)
            return Opinions(votes, log_weights, geometric=True)

        return predict

    def final_figures(self, tests: Mapping[str, ImageSet], shape: EpisodeShape) -> dict[str, Any]:
        return learn_all_classes(self.embed, Hints(self.prior, self.head_settings()), tests, shape)

    def export(self, folder: Path, about: Mapping[str, Any]) -> None:
        settings, hints = self.settings, Hints(self.prior, self.head_settings())
        expert = {"name": settings.backbone, "channels": 3, "widths": [settings.width] * BLOCKS}
        export_experts(expert, self.net, settings.size, self.averaged, hints, folder, about)

    def head_settings(self) -> dict[str, float]:
        return {"experts": len(self.rows), "tau": self.settings.tau}

    def state_dict(self) -> Tree:
        return {
            **nest("rows", self.rows.state_dict()),
            **nest("averaged", self.averaged),
            **nest("gate", self.gate.state_dict()),
            "untrained": self.untrained,
            "told_of_boundary": torch.tensor(self.told_of_boundary),
        }

    def load_state_dict(self, state: Tree) -> None:
        self.rows.load_state_dict(unnest("rows", state))
        self.averaged = unnest("averaged", state)
        self.gate.load_state_dict(unnest("gate", state))
        self.untrained = state.get("untrained", self.untrained)  # early checkpoints lack it
        self.told_of_boundary = bool(state["told_of_boundary"])


def _images(tasks: Tasks) -> Tensor:
    return torch.cat([tasks.support.images, tasks.query.images], 1)


def _fold_rows(tasks: Tasks, folds: int) -> Tensor:
    """`[T, folds, N]`: each task's images, with each class's moved on by its shots at each fold.

    An image only ever takes the place of one of its own class, so the labels stay as they are.
    """
    labels, ways = torch.cat([tasks.support.labels, tasks.query.labels], 1), tasks.support.ways
    shots, order = tasks.support.labels.shape[1] // ways, labels.argsort(stable=True)
    by_class = order.unflatten(1, (ways, -1))
    moved = torch.stack([by_class.roll(-fold * shots, 2).flatten(1) for fold in range(folds)], 1)
    return moved.take_along_dim(order.argsort()[:, None], dim=2)


LEARNER = Experts
