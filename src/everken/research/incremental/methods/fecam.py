"""FeCAM (Goswami et al., 2023): a Mahalanobis distance with each class's own correlations.

Features are raised to a power. A class's covariance gains γ₁ times its mean diagonal value on the
diagonal, and γ₂ times its mean off-diagonal value elsewhere, and is then scaled to a unit diagonal.
The distance is between the unit-length query and the unit-length class mean.
"""

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import normalize

from everken.errors import EverkenError
from everken.research.incremental.base import Context, IncrementalLearner, by_class, grid
from everken.research.settings import Settings


class FeCAMSettings(Settings):
    power: float = Field(0.5, gt=0, le=1)
    """Each feature is raised to this, and keeps its sign."""
    diagonal_shrinkage: PositiveFloat = 1.0
    """γ₁, in units of the mean variance."""
    off_diagonal_shrinkage: NonNegativeFloat = 1.0
    """γ₂, in units of the mean covariance."""


class FeCAM(IncrementalLearner):
    settings_type = FeCAMSettings
    trials = grid(power=[0.5, 1.0], diagonal_shrinkage=[1.0, 4.0, 16.0, 64.0])

    def __init__(self, settings: FeCAMSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.classes: list[tuple[Tensor, Tensor]] = []
        """Each one's unit mean, and the Cholesky factor of its correlations."""

    def features(self, z: Tensor) -> Tensor:
        return z.sign() * z.abs() ** self.settings.power

    def learn(self, z: Tensor, y: Tensor) -> None:
        for members in by_class(self.features(z), y):
            factor, failed = torch.linalg.cholesky_ex(self._correlations(members))
            if failed:
                raise EverkenError(
                    "a class's covariance cannot be inverted: raise diagonal_shrinkage, "
                    "or lower off_diagonal_shrinkage"
                )
            self.classes.append((normalize(members.mean(dim=0), dim=0), factor))

    def _correlations(self, members: Tensor) -> Tensor:
        dim, residuals = members.shape[1], members - members.mean(dim=0)
        scatter, identity = residuals.T @ residuals, torch.eye(dim, device=members.device)
        if (trace := scatter.trace()) == 0:  # One example: only the shrinkage's own form is left.
            return identity
        on = self.settings.diagonal_shrinkage * trace / dim
        off = self.settings.off_diagonal_shrinkage * (scatter.sum() - trace) / max(dim**2 - dim, 1)
        scatter += on * identity + off * (1 - identity)
        deviations = scatter.diagonal().sqrt()
        return scatter / deviations / deviations[:, None]

    def scores(self, z: Tensor) -> Tensor:
        unit = normalize(self.features(z))
        distances = [
            torch.linalg.solve_triangular(factor, (unit - mean).T, upper=False).square().sum(dim=0)
            for mean, factor in self.classes
        ]
        return -torch.stack(distances, dim=1)


LEARNER = FeCAM
