"""Streaming linear discriminant analysis (Hayes and Kanan, 2020).

Class means m_c share one covariance Σ. With P = ((1 − ε)Σ + εI)⁻¹,

    score_c = m_cᵀPz − ½ m_cᵀPm_c

The paper's Σ takes one example at a time. Example t, counted from 0, lies d from its class's mean
so far, which is zero for the class's first, and

    Σ ← (tΣ + t/(t + 1) ddᵀ) / (t + 1)

Unrolled, N examples give Σ = Σ_t t/(t + 1) d_t d_tᵀ / N, so a stage needs no loop over examples.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from everken.research.incremental.base import Context, IncrementalLearner, grid
from everken.research.settings import Settings


class StreamingLDASettings(Settings):
    shrinkage: float = Field(1e-4, gt=0, le=1)
    """ε, the identity's share."""
    covariance: Literal["running", "exact"] = "running"
    """`running` is the paper's, and `exact` the within-class covariance."""


class StreamingLDA(IncrementalLearner):
    settings_type = StreamingLDASettings
    trials = grid(shrinkage=[1e-4, 5e-4, 2.5e-3, 1e-2], covariance=["running", "exact"])

    def __init__(self, settings: StreamingLDASettings, context: Context) -> None:
        super().__init__(settings, context)
        self.scatter = torch.zeros(
            context.dim, context.dim, dtype=torch.float64, device=context.device
        )
        self.means, self.examples = self.scatter.new_empty(0, context.dim), 0

    def learn(self, z: Tensor, y: Tensor) -> None:
        z, running = z.double(), self.settings.covariance == "running"
        gaps, means = torch.empty_like(z), []
        for label in y.unique():
            members = z[y == label]
            means.append(members.mean(dim=0))
            gaps[y == label] = members - (_means_so_far(members) if running else means[-1])
        t = torch.arange(self.examples, self.examples + len(z), dtype=z.dtype, device=z.device)
        self.scatter += (gaps.T * t / (t + 1) if running else gaps.T) @ gaps
        self.means = torch.cat([self.means, torch.stack(means)])
        self.examples += len(z)

    def scores(self, z: Tensor) -> Tensor:
        shrunk = (1 - self.settings.shrinkage) * self.scatter / self.examples
        shrunk.diagonal().add_(self.settings.shrinkage)
        weights = torch.cholesky_solve(self.means.T, torch.linalg.cholesky(shrunk))
        return z.double() @ weights - (self.means.T * weights).sum(dim=0) / 2


def _means_so_far(members: Tensor) -> Tensor:
    """For each row, the mean of those before it."""
    before = torch.arange(len(members), device=members.device).clamp(min=1)
    return (members.cumsum(dim=0) - members) / before[:, None]


LEARNER = StreamingLDA
