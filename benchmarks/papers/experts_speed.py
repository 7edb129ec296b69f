"""Adapting to one 5-way 5-shot task and predicting its 75 queries: experts against VC-BML.

Both have four components, with each scale's own settings. Time does not depend on what the
weights have learnt, so they are untrained.

python -m benchmarks.papers.experts_speed
"""

from pathlib import Path

import torch

from benchmarks import common
from everken.research.compute.device import keep_freed_memory, pick_device
from everken.research.compute.ranks import Ranks
from everken.research.data.stream import as_tasks
from everken.research.recipes import plan_recipe
from everken.research.runs.folder import Run
from everken.research.stream.learners.base import Rng
from everken.research.stream.setup import build_learner

COMPONENTS = 4


def milliseconds(method, scale, task, device):
    changes = [f"method={method}", f"components={COMPONENTS}"]
    changes += ["gate=boundaries"] * (method == "experts")
    learner = build_learner(
        Run(Path(), plan_recipe("stream", scale, changes), ranks=Ranks(device=device))
    )
    while len(learner.rows) < COMPONENTS:
        learner.begin_stage(Rng())
        learner.observe(task, Rng())

    def answer():
        predict = learner.adapt(task.support, Rng())
        return predict(task.query.images, transductive=True).mix().cpu()

    answer()
    slow = (method, scale, device.type) == ("vc-bml", "paper", "cpu")
    return 1000 * common.median_seconds(answer, 1 if slow else 9)


def main():
    keep_freed_memory()
    device = pick_device()
    task = as_tasks(torch.randint(256, (1, 5, 20, 3, 28, 28), dtype=torch.uint8), 5)
    figures = {"device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"}
    for scale in ("small", "paper"):
        experts, vc_bml = (milliseconds(m, scale, task, device) for m in ("experts", "vc-bml"))
        figures[scale] = {"experts_ms": experts, "vc_bml_ms": vc_bml, "speed_up": vc_bml / experts}
    common.record(f"speed/experts-speed-{device.type}", figures)


if __name__ == "__main__":
    main()
