"""Decides which expert a task trains, and when the stream calls for a new one.

Each expert has a Gaussian over a few plain statistics of the images that it has trained on.
These do not depend on any network, so a data set that returns looks as it did before.
"""

import numpy as np
import torch
from torch import Tensor

from everken.research.compute.descend import Tree
from everken.research.stream import sticks

STATISTICS = 14
ENERGY_FLOOR, VARIANCE_FLOOR = 1e-5, 1e-3
EVIDENCE_PER_TASK = 10.0  # images of one class are alike, so a task counts for fewer than it holds
WAIT = -1
STATE = ("models", "tasks_since_growth", "recent", "recent_owners")


def image_statistics(images: Tensor) -> Tensor:
    """uint8 `[..., 3, H, W]` to `[..., STATISTICS]`: colour, centre, contrast and fine detail."""
    red, green, blue = (images / 255).unbind(-3)
    planes = torch.stack([(red + green + blue) / 3, red - green, (red + green) / 2 - blue], -3)
    mean, rim = planes.mean((-2, -1)), planes.shape[-1] // 4
    centre = planes[..., rim:-rim, rim:-rim].mean((-2, -1)) - mean
    # Summed over both directions, or a drawing of one straight stroke would be a wild outlier.
    changes = [
        _energy(planes.diff(order, -1)) + _energy(planes.diff(order, -2)) for order in (1, 2, 4)
    ]
    energy = torch.stack([_energy(planes - mean[..., None, None]), *changes], -1)
    energy = torch.stack([energy[..., 0, :], energy[..., 1, :] + energy[..., 2, :]], -2)
    # Ratios and roots, since the logarithm of a nearly blank image's energy is an outlier too.
    fine_detail = (energy + ENERGY_FLOOR).log().diff(dim=-1).flatten(-2)
    return torch.cat([mean, centre, energy[..., 0].sqrt(), fine_detail], -1)


def _energy(planes: Tensor) -> Tensor:
    return planes.square().mean((-2, -1))


def class_sums(statistics: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Σ u uᵀ over each class's images, with u = (1, statistics): all that a Gaussian needs."""
    u = np.pad(statistics.astype(np.float64), ((0, 0), (1, 0)), constant_values=1)
    return np.stack([u[labels == label].T @ u[labels == label] for label in np.unique(labels)])


def log_likelihoods(classes: np.ndarray, models: np.ndarray) -> np.ndarray:
    """`[K, C]`: the mean log-density of each class's images, up to a constant. Both are sums."""
    second = models / models[:, :1, :1] + np.diag([0.0] + [VARIANCE_FLOOR] * STATISTICS)
    # With the 1 in u, this matrix has the covariance's determinant, and its inverse gives one
    # more than the squared Mahalanobis distance.
    distance = np.einsum("kij,cij->kc", np.linalg.inv(second), classes / classes[:, :1, :1])
    return np.asarray(-(distance + np.linalg.slogdet(second)[1][:, None]) / 2)


class Gate:
    """Routes one task at a time.

    A task is *unexplained* if a Gaussian fitted to the latest `window` tasks gives its
    images `margin` nats each more than the best expert's does. No expert trains on it. When
    `patience` of the window's tasks are unexplained, they become a new expert's Gaussian.
    """

    def __init__(
        self, *, cap: int, concentration: float, window: int, patience: int, margin: float
    ) -> None:
        self.cap, self.concentration = cap, concentration
        self.window, self.patience, self.margin = window, patience, margin
        self.models = np.zeros((1, STATISTICS + 1, STATISTICS + 1))
        self.tasks_since_growth = np.array(0)
        self.recent = self.models[:0]
        self.recent_owners = np.zeros(0, np.int64)

    def route(self, classes: np.ndarray) -> int:
        """The expert for a task's `class_sums`: `WAIT`, one that exists, or the next number."""
        task = classes.sum(0)
        self.tasks_since_growth += 1
        self.recent = np.concatenate([self.recent, task[None]])[-self.window :]
        self.recent_owners = np.append(self.recent_owners, WAIT)[-self.window :]
        owner = self._choose(classes) if self.models.any() else 0
        waiting = self.recent_owners == WAIT
        if owner != WAIT:
            self.models[owner] += task
            self.recent_owners[-1] = owner
        elif waiting.sum() >= self.patience:
            owner = len(self.models)
            self.models = np.concatenate([self.models, self.recent[waiting].sum(0)[None]])
            self.tasks_since_growth = np.array(0)
            self.recent_owners[waiting] = owner
        return owner

    def _choose(self, classes: np.ndarray) -> int:
        fits = log_likelihoods(classes, self.models)
        # An expert that has seen few classes is surprised by most new ones, so it gets time.
        if len(self.models) < self.cap and self.tasks_since_growth > self.window:
            rival = log_likelihoods(classes, self.recent.sum(0)[None])
            # A new source changes every class, so the oddest one is left out of the verdict.
            gains = np.sort(rival - fits, axis=1)[:, :-1].mean(1)
            if gains.min() > self.margin:
                return WAIT
        counts = (self.recent_owners == np.arange(len(fits))[:, None]).sum(1).astype(float)
        prior = sticks.stick_posterior(counts, self.concentration)
        return int(sticks.responsibilities(EVIDENCE_PER_TASK * fits.mean(1), prior).argmax())

    def state_dict(self) -> Tree:
        return {name: torch.from_numpy(getattr(self, name)) for name in STATE}

    def load_state_dict(self, state: Tree) -> None:
        for name in STATE:
            setattr(self, name, state[name].cpu().numpy())
