"""GeMCL for episodes: the classifier's head, with memory bounded at any number of classes."""

import torch
from torch import Tensor

from everken.heads import gemcl
from everken.maths.moments import Moments
from everken.maths.normal_gamma import predictive
from everken.nets.episode_loss import MomentHead
from everken.research.episodic.heads import Options

# Terms (queries x classes x features) at once, and those from which the compiled loop wins.
CHUNK_TERMS = {"cpu": 2**20, "cuda": 2**27}
FUSED_TERMS = 2**25


def build(options: Options) -> MomentHead:
    def scores(moments: Moments, z: Tensor) -> Tensor:
        return gemcl.scores(moments, z, options.prior, options.exact)

    def fused(moments: Moments, z: Tensor) -> Tensor:
        from everken.research.episodic.fused import log_density  # numba is slow to import

        arrays = Moments(*(part.double().numpy() for part in moments))
        return torch.from_numpy(
            log_density(predictive(arrays, options.prior, options.exact), z.numpy())
        )

    def bounded(moments: Moments, z: Tensor) -> Tensor:
        if z.requires_grad:
            return scores(moments, z)
        terms = moments.mean[0].numel()
        chunk = max(1, CHUNK_TERMS[z.device.type] // terms)
        episodes = []
        for *parts, queries in zip(*moments, z, strict=True):
            own = Moments(*parts)
            if z.is_cpu and len(queries) * terms >= FUSED_TERMS:
                episodes.append(fused(own, queries).to(z.dtype))
            else:
                episodes.append(torch.cat([scores(own, some) for some in queries.split(chunk)]))
        return torch.stack(episodes)

    return MomentHead(bounded, options.count_prior)
