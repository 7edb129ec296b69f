"""One meta-training episode of the paper's Conv4, in everken and in easyfsl.

Both sides sample 20 ways of 5 + 15 images held in memory, and take one Adam step. Each figure is
the median episode after the first. Pixel values do not affect the time, so they are random.
"""

import json
import subprocess
import time
from pathlib import Path
from statistics import median

import torch

from benchmarks.common import parser, record
from everken.research.compute.device import keep_freed_memory
from everken.research.data.images import ImageSet
from everken.research.episodic.run import build_learner
from everken.research.recipes import plan_recipe
from everken.research.runs.folder import Run

EPISODES = {28: 9, 84: 3}
OURS = [("prototypical", "float32"), ("prototypical", "auto"), ("gemcl", "auto")]


def everken_seconds(size, method, precision):
    changes = [f"data.size={size}", f"method={method}", f"precision={precision}"]
    pixels = torch.randint(256, (2000, 1, size, size), dtype=torch.uint8)
    images = ImageSet(pixels, torch.full((100,), 20), tuple(map(str, range(100))))
    run = Run(Path(), plan_recipe("omniglot", "paper", changes))
    learner = build_learner(run, images, images)
    times = []
    for index in range(EPISODES[size]):
        start = time.perf_counter()
        learner.step(index)
        times.append(time.perf_counter() - start)
    return str(learner.precision).removeprefix("torch."), median(times[1:])


def easyfsl_seconds(python, size):
    script = Path(__file__).with_name("episode_easyfsl.py")
    command = [python, script, *map(str, (size, 20, 5, 15, EPISODES[size]))]
    return median(json.loads(subprocess.check_output(command))[1:])


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sizes", type=int, nargs="+", choices=EPISODES, default=[28])
    options = arguments.parse_args()
    keep_freed_memory()  # As `everken train` does.
    ask = [options.peers_python, "-c", "import torch; print(torch.__version__)"]
    figures = {"easyfsl's torch": subprocess.check_output(ask, text=True).strip()}
    for size in options.sizes:
        theirs = easyfsl_seconds(options.peers_python, size)
        rows = {"easyfsl prototypical float32": {"seconds": theirs}}
        for method, wanted in OURS:
            precision, seconds = everken_seconds(size, method, wanted)
            rows[f"everken {method} {precision}"] = {"seconds": seconds, "ratio": theirs / seconds}
        figures[f"{size} pixels"] = rows
    record("speed/episode", figures)


if __name__ == "__main__":
    main()
