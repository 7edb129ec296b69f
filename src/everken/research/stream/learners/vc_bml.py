"""VC-BML: a stick-breaking mixture of Gaussian initialisations, learnt stage by stage."""

from typing import Literal, Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

from everken.research.compute.descend import Tree
from everken.research.compute.ranks import Ranks
from everken.research.data.stream import Tasks
from everken.research.stream import sticks
from everken.research.stream.learners.base import ALONE, Diagnostics, Rng, shares
from everken.research.stream.learners.mixture import Mixture, MixtureSettings, weighted

NEGLIGIBLE = 0.05


class VcBmlSettings(MixtureSettings):
    kl_in_responsibilities: bool = True
    """Whether a component's KL to the last stage's posterior counts against it in η."""
    stick_weights: Literal["expected-log", "expected"] = "expected-log"
    """What η takes from the sticks: E ln π as derived, or E π as the authors print and code it."""
    weigh: Literal["gradient", "step"] = "gradient"
    variance_rate_factor: NonNegativeFloat = 1.0
    """The log-variances' outer rate, as a multiple of the means'."""
    told_sticks: NonNegativeFloat = 0.0
    """Observations credited to the current stage's own component."""
    grow: bool = False
    trial_steps: PositiveInt = 100
    patience: PositiveInt = 5

    @model_validator(mode="after")
    def _can_grow(self) -> Self:
        if self.patience > self.trial_steps:
            raise ValueError("patience cannot exceed trial_steps, or nothing would ever grow")
        return self


class VcBml(Mixture[VcBmlSettings]):
    settings_type = VcBmlSettings
    shaping = (*Mixture.shaping, "grow")

    def __init__(self, settings: VcBmlSettings, rng: Rng, ranks: Ranks = ALONE) -> None:
        super().__init__(settings, rng, ranks)
        # A stage is one observation for the sticks: the mean of its steps' responsibilities.
        self.earlier_stages = np.zeros(settings.components)
        self.this_stage = np.zeros(settings.components)
        self.wants_trial, self.trial_left, self.wins = False, 0, 0

    def first_components(self) -> int:
        return 1 if self.settings.grow else self.settings.components

    def counts(self) -> sticks.Floats:
        return np.asarray(self.earlier_stages + self.this_stage / max(1, self.this_stage.sum()))

    def _prior_counts(self) -> sticks.Floats:
        """Earlier stages' assignments, and whatever the sticks are told of the current stage."""
        counts = self.earlier_stages[: len(self.rows)].copy()
        stage = round(self.earlier_stages.sum())  # each stage has added one observation
        counts[stage % len(counts)] += self.settings.told_sticks
        return counts

    def begin_stage(self, rng: Rng) -> None:
        if self.trial_left:
            self._end_trial(keep=False)
        super().begin_stage(rng)
        self.earlier_stages, self.this_stage = self.counts(), np.zeros_like(self.this_stage)
        self.wants_trial = len(self.rows) < self.settings.components

    def observe(self, tasks: Tasks, rng: Rng) -> Diagnostics:
        settings, active = self.settings, len(self.rows)
        found, gradients = self.meta_gradients(tasks, rng)
        misfit = found["misfit"] + settings.kl_in_responsibilities * found["drift"]
        evidence = -settings.sharpness * misfit.mean(1).double().cpu().numpy()
        assign = sticks.assign_as_printed if settings.stick_weights == "expected" else sticks.assign
        eta, bound = assign(evidence, self._prior_counts(), settings.concentration)
        if self.wants_trial:
            self._begin_trial(int(evidence.argmax()))
        elif self.trial_left:
            self._continue_trial(gradients, won=eta.argmax() == active - 1)
        else:
            self._update(gradients, torch.from_numpy(eta))
            self.this_stage[:active] += eta
        loss = float(eta @ found["loss"].mean(1).cpu().numpy())
        return {"loss": loss, "elbo": bound, **shares(torch.from_numpy(eta))}

    def _update(self, gradients: Tree, eta: Tensor) -> None:
        rates = torch.full_like(eta, self.settings.outer_rate)
        if self.settings.weigh == "gradient":
            gradients = weighted(gradients, eta)
        else:
            relative = eta / eta.max()
            rates *= relative * (relative >= NEGLIGIBLE)
        self._step(gradients, rates)

    def _step(self, gradients: Tree, rates: Tensor) -> None:
        factors = {"log_variance": self.settings.variance_rate_factor}
        self.rows.step(gradients, rates, factors=factors)

    def _begin_trial(self, best: int) -> None:
        """Add a candidate: the best component's mean, with the first prior's variance."""
        mean = self.rows.values["mean"][best]
        row = {"mean": mean, "log_variance": torch.full_like(mean, self.settings.log_variance)}
        self.rows.append(row)
        self.promote()
        self.wants_trial, self.trial_left, self.wins = False, self.settings.trial_steps, 0

    def _continue_trial(self, gradients: Tree, won: bool) -> None:
        rates = torch.zeros(len(self.rows))
        rates[-1] = self.settings.outer_rate
        self._step(gradients, rates)
        self.wins, self.trial_left = self.wins + 1 if won else 0, self.trial_left - 1
        if self.wins >= self.settings.patience or not self.trial_left:
            self._end_trial(keep=self.wins >= self.settings.patience)

    def _end_trial(self, keep: bool) -> None:
        self.trial_left = 0
        if not keep:
            self.rows.drop_last()
            self.prior = {name: value[:-1] for name, value in self.prior.items()}

    def state_dict(self) -> Tree:
        return super().state_dict() | {
            "stages": torch.from_numpy(np.stack([self.earlier_stages, self.this_stage])),
            "trial": torch.tensor([self.wants_trial, self.trial_left, self.wins]),
        }

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        self.earlier_stages, self.this_stage = state["stages"].cpu().numpy()
        self.wants_trial, self.trial_left, self.wins = state["trial"].tolist()


LEARNER = VcBml
