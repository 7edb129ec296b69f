"""RanPAC (McDonnell et al., 2023) on a frozen encoder: ridge regression on h = ReLU(Rz)."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from everken.research.incremental.base import Context, grid
from everken.research.incremental.methods.ridge import Ridge, RidgeSettings


class RanPACSettings(RidgeSettings):
    width: PositiveInt = 10_000
    """The rows of the fixed Gaussian matrix R."""


class RanPAC(Ridge):
    settings_type = RanPACSettings
    trials = grid(ridge=[0.01, 0.03, 0.06, 0.12, 0.25, 0.5, 1.0, 3.0])

    def __init__(self, settings: RanPACSettings, context: Context) -> None:
        super().__init__(settings, context)
        projection = torch.randn(context.dim, settings.width, generator=context.rng("projection"))
        self.projection = projection.to(context.device)

    def features(self, z: Tensor) -> Tensor:
        return (z @ self.projection).relu_()


LEARNER = RanPAC
