"""Episodes of look-alike classes, and their loss."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from everken.maths.moments import Moments, moments_of
from everken.nets.episode_loss import MomentHead, episode_loss, judge
from everken.nets.episodes import EpisodeSampler, EpisodeShape
from everken.tune.method import Method

# Enough chance to vary a class's companions, in standard deviations of its similarities.
_JITTER = 0.5


class Episodes:
    """Over examples with class numbers `y` and untuned embeddings `z`."""

    def __init__(self, z: np.ndarray, y: np.ndarray, method: Method) -> None:
        self.classes, y = np.unique(y, return_inverse=True)
        self.method, self.ways = method, min(method.groups * method.look_alikes, len(self.classes))
        means = torch.from_numpy(moments_of(z, y, len(self.classes)).mean).float()
        self.means = normalize(means - means.mean(0))
        # A small class repeats its examples, which lose different tokens each time.
        members = np.split(np.argsort(y, kind="stable"), np.cumsum(np.bincount(y))[:-1])
        members = [np.resize(rows, max(len(rows), method.examples)) for rows in members]
        self.rows = torch.from_numpy(np.concatenate(members))
        shape = EpisodeShape(self.ways, method.examples - 1, 1)
        self.sampler = EpisodeSampler(torch.tensor([*map(len, members)]), shape, "tuning")
        self.size = shape.images

    def draw(self, rng: torch.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Distinct classes [ways], and their examples [ways, examples]."""
        taken = torch.zeros(len(self.means), dtype=torch.bool)
        for first in range(0, self.ways, self.method.look_alikes):
            seed = (torch.rand(len(taken), generator=rng) - 1.0 * taken).argmax()
            likeness = self.means @ self.means[seed]
            likeness += _JITTER * likeness.std() * torch.randn(len(taken), generator=rng)
            group = min(self.method.look_alikes, self.ways - first)
            taken[likeness.masked_fill(taken, -torch.inf).topk(group).indices] = True
        drawn = taken.nonzero()[:, 0]
        return self.classes[drawn.numpy()], self.rows[self.sampler.rows_of(drawn, rng)].numpy()


def leave_one_out_loss(z: Tensor, scale: float) -> Tensor:
    """Each unit row of [C, K, D] is scored by its cosine to the mean of K − 1 of each class."""

    def cosines(moments: Moments, queries: Tensor) -> Tensor:
        return scale * queries @ normalize(moments.mean, dim=-1).mT

    return episode_loss(MomentHead(cosines), z, queries=1, folds=z.shape[1])["loss"]


def name_loss(z: Tensor, names: Tensor, own: np.ndarray, scale: float) -> Tensor:
    """Each class's examples [C, K, D] are to be nearest to its `own` among the `names` [M, D]."""
    labels = torch.from_numpy(own).to(z.device).repeat_interleave(z.shape[1])
    return judge(scale * z.flatten(0, 1) @ names.T, labels)["loss"]
