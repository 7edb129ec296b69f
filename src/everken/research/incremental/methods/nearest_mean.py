"""The nearest class mean (Mensink et al., 2013). By cosine it is SimpleCIL (Zhou et al., 2023)."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize

from everken.research.incremental.base import Context, IncrementalLearner, by_class, grid
from everken.research.settings import Settings


class NearestMeanSettings(Settings):
    metric: Literal["euclidean", "cosine", "centred-cosine"] = "euclidean"
    """`centred-cosine` first subtracts the mean of the class means."""


class NearestMean(IncrementalLearner):
    settings_type = NearestMeanSettings
    trials = grid(metric=["euclidean", "cosine", "centred-cosine"])

    def __init__(self, settings: NearestMeanSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.means = torch.empty(0, context.dim, device=context.device)

    def learn(self, z: Tensor, y: Tensor) -> None:
        new = torch.stack([members.mean(dim=0) for members in by_class(z, y)])
        self.means = torch.cat([self.means, new])

    def scores(self, z: Tensor) -> Tensor:
        if self.settings.metric == "euclidean":
            return -torch.cdist(z.double(), self.means.double())
        centre = self.means.mean(dim=0) if self.settings.metric == "centred-cosine" else 0
        return normalize(z - centre) @ normalize(self.means - centre).T


LEARNER = NearestMean
