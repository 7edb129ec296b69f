"""A growing mixture of GeMCL encoders, which adapt to a task in closed form."""

from collections.abc import Callable
from typing import Literal, Self

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from everken.heads.experts import held_out_fit
from everken.heads.gemcl import scores
from everken.maths.gamma import Prior
from everken.maths.moments import moments_of
from everken.nets.descend import Tree
from everken.nets.functional import BLOCKS, ConvNet
from everken.research.compute.muon import orthogonalise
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
    shares,
)
from everken.research.stream.learners.experts_classifier import export_experts, learn_all_classes
from everken.research.stream.learners.gate import WAIT, Gate, class_sums, image_statistics
from everken.research.stream.learners.gradient import (
    QUERIES_AT_ONCE,
    cross_entropy,
    learners_within,
)
from everken.research.stream.learners.pairs import Chunk, over_pairs
from everken.research.stream.learners.rowwise_adam import RowwiseAdam

PRIOR_SHAPE = 100.0
IMAGES_AT_ONCE = {"cpu": 512, "cuda": 16384}  # counted over all experts
MEASURED_IMAGES = 256  # of a support set, at most, for batch norm's statistics


class ExpertsSettings(LearnerSettings):
    components: PositiveInt = 6
    """At most."""
    outer_rate: PositiveFloat = 3e-3
    backbone: Literal["conv4", "conv4-lean"] = "conv4-lean"
    muon_rate: NonNegativeFloat = 0.02
    """0 leaves every weight to Adam."""
    tasks_per_update: PositiveInt = 1
    averaging: NonNegativeFloat = 0.1
    """Roughly the latest share of an expert's steps that it predicts with."""
    normalise_by: Literal["training", "support"] = "training"
    """Whose statistics batch norm predicts with: the expert's training images', or the task's."""
    keep_untrained: bool = False
    """Let the initial network vote too, for images that are unlike any expert's."""
    prior_rate: PositiveFloat = 300.0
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
    final_figures, export = learn_all_classes, export_experts

    def __init__(self, settings: ExpertsSettings, rng: Rng, ranks: Ranks = ALONE) -> None:
        super().__init__(settings, rng, ranks)
        lean = settings.backbone == "conv4-lean"
        self.net = ConvNet(settings.width, 0, settings.size, dtype=self.activation_type, lean=lean)
        self.prior = Prior(PRIOR_SHAPE, settings.prior_rate)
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
        images, shots = _images(tasks), tasks.support.labels.shape[1]

        def work(chunk: Chunk) -> Tree:
            z, statistics = self.net.measure(chunk.start["mean"], _centred(images[chunk.tasks]))
            support, query = tasks.support[chunk.tasks], tasks.query[chunk.tasks]
            moments = moments_of(z[:, :shots], support.labels, support.ways)
            opinion = scores(moments, z[:, shots:], self.prior).log_softmax(-1)
            return {"loss": cross_entropy(opinion[:, None], query), "statistics": statistics}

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
        return self._embed(self.averaged["mean"], images, self.averaged["statistics"])

    @torch.no_grad()
    def _embed(self, weights: Tensor, images: Tensor, statistics: Tensor) -> Tensor:
        at_once = IMAGES_AT_ONCE[self.device.type] // len(weights) + 1
        parts = images.to(self.device).flatten(0, -4).split(at_once)
        z = [self.net(weights, _centred(x)[None], statistics) for x in parts]
        return torch.cat(z, 1).unflatten(1, images.shape[:-3]).movedim(0, -3)

    @torch.no_grad()
    def _embedder(self, support: Tensor) -> Callable[[Tensor], Tensor]:
        """What embeds `[T, N, C, H, W]` for the tasks whose support images are given."""
        if self.settings.normalise_by == "training":
            return self.embed
        weights = self.averaged["mean"]
        if self.settings.keep_untrained:
            weights = torch.cat([weights, self.untrained])
        # Evenly spread, since a large support set may be in order of class.
        sample = support[:, :: support.shape[1] // MEASURED_IMAGES + 1].to(self.device)
        measured = [self.net.measure(weights, _centred(x)[None])[1] for x in sample]
        return lambda images: torch.stack(
            [self._embed(weights, *task) for task in zip(images, measured, strict=True)]
        )

    def adapt(self, support: Examples, rng: Rng) -> Predictor:
        embed = self._embedder(support.images)
        z = embed(support.images)
        labels = support.labels.to(self.device)[:, None].expand(z.shape[:3])
        moments = moments_of(z, labels, support.ways)
        log_weights = self.settings.tau * held_out_fit(moments, self.prior).mean(-1)

        def predict(images: Tensor, *, transductive: bool = False) -> Opinions:
            # Class moments are in the support's normalisation, so queries must share it.
            parts = embed(images).split(QUERIES_AT_ONCE, dim=-2)
            densities = torch.cat([scores(moments, z, self.prior) for z in parts], -2)
            return Opinions(densities.log_softmax(-1), log_weights, geometric=True)

        return predict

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


def _centred(images: Tensor) -> Tensor:
    return images / 127.5 - 1


LEARNER = Experts
