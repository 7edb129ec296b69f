"""GeMCL's training step under torchrun, with one single-threaded rank and with two.

Each figure is the median step after the first. Pixel values do not affect the time, so they are
random. `exchange` is the time of one small sum over ranks, of which a step makes ten.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.common import median_seconds, record

STEPS = {("omniglot", "paper"): 5, ("omniglot-28", "paper"): 15, ("omniglot-28", "small"): 40}


def step_seconds(recipe, scale, ranks):
    import torch

    from everken.research.data.images import ImageSet
    from everken.research.episodic.run import build_learner
    from everken.research.recipes import plan_recipe
    from everken.research.runs.folder import Run

    run = Run(Path(), plan_recipe(recipe, scale), ranks=ranks)
    settings = run.plan.settings
    size, rng = settings["data"]["size"], torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (2000, 1, size, size), dtype=torch.uint8, generator=rng)
    images = ImageSet(pixels, torch.full((100,), 20), tuple(map(str, range(100))))
    learner = build_learner(run, images, images)
    times = []
    for index in range(STEPS[recipe, scale]):
        start = time.perf_counter()
        learner.step(index)
        times.append(time.perf_counter() - start)
    return median(times[1:])


def be_a_rank():
    import torch

    from everken.research.compute.device import keep_freed_memory
    from everken.research.compute.ranks import join_ranks

    keep_freed_memory()  # As `everken train` does.
    with join_ranks(torch.device("cpu")) as ranks:
        seconds = {" ".join(case): step_seconds(*case, ranks) for case in STEPS}
        seconds["exchange"] = median_seconds(lambda: ranks.sum(torch.zeros(128)), 100)
        if ranks.writes:
            print(json.dumps(seconds))


def launch(ranks):
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--master-addr=127.0.0.1", "--module", __spec__.name]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def main():
    one, two = launch(1), launch(2)
    figures = {"exchange": two.pop("exchange")}
    for case, seconds in two.items():
        figures[case] = {"one rank": one[case], "two ranks": seconds, "ratio": one[case] / seconds}
    record("speed/ranks", figures)


if __name__ == "__main__":
    be_a_rank() if "RANK" in os.environ else main()
