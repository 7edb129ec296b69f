"""Peak memory of a process that streams and scores one 600-way episode of 1,600 features."""

import resource
import sys
import time

import torch

from benchmarks.common import record
from everken.research.compute.ranks import Ranks
from everken.research.episodic.embeddings import Embedded
from everken.research.episodic.heads import Options
from everken.research.episodic.meta_testing import Episodes, accuracies
from everken.research.episodic.methods import find_episode_head
from everken.research.episodic.settings import EpisodicSettings
from everken.research.recipes import plan_recipe
from everken.research.settings import read_settings


def main():
    test = Embedded(torch.randn(659 * 20, 1600), torch.full((659,), 20))
    episodes = Episodes.of(
        test,
        read_settings(EpisodicSettings, plan_recipe("omniglot").settings),
        "test",
        Ranks(),
        episodes=1,
    )
    start = time.perf_counter()
    accuracies(find_episode_head("gemcl").build(Options()), episodes)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
    record("speed/episode-memory", {"seconds": time.perf_counter() - start, "peak GB": gigabytes})


if __name__ == "__main__":
    main()
