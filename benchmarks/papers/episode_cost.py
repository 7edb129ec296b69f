"""What a training step of each queued run costs: core-seconds on a CPU, seconds on a GPU.

It takes a few steps of each run, and so says how long a run would take here without doing it.
"""

import argparse
import os
from pathlib import Path
from statistics import median

from benchmarks import common
from everken.research.compute.device import work_seconds
from everken.research.compute.graphs import WARM_UP_STEPS
from everken.research.data.datasets import load_dataset
from everken.research.episodic.run import build_learner
from everken.research.reproduce.jobs import read_queue
from everken.research.reproduce.working import plan_job, winner
from everken.research.runs.execute import joined
from everken.research.runs.folder import Run
from everken.research.runs.records import describe_machine


def seconds_a_step(learner, first, count):
    device, times = learner.ranks.device, []
    for _ in range(WARM_UP_STEPS + 1 + count):
        began = work_seconds(device)
        float(learner.step(first)["loss"])
        times.append(work_seconds(device) - began)
    return median(times[-count:])


def cost(run, count):
    data = run.settings.data
    splits = load_dataset(data.name, run.data, data.size, data.channels)
    learner = build_learner(run, splits.train, splits.validation)
    pretraining = learner.train.pretrain_steps
    phases = {0: pretraining} | {pretraining: learner.steps - pretraining}
    total = sum(steps * seconds_a_step(learner, first, count) for first, steps in phases.items())
    return {
        "steps": learner.steps,
        "ms_a_step": round(1000 * total / max(learner.steps, 1), 2),
        "minutes": round(total / 60, 1),
        "precision": str(learner.precision).removeprefix("torch."),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("only", nargs="+", metavar="PATTERN", help="such as 'wide/omniglot-*'")
    add("--queue", type=Path, default=common.ROOT / "results" / "gemcl" / "queue.toml")
    add("--data", type=Path, default=os.environ.get("EVERKEN_DATA"), help="the folder of data sets")
    add("--steps", type=int, default=10, help="how many to time")
    options = parser.parse_args()
    queue = read_queue(options.queue)
    for job in queue.matching(options.only):
        plan = plan_job(job, {tuning: winner(queue, tuning) for tuning in job.tuned})
        with joined(plan) as ranks:
            figures = cost(Run(Path(), plan, options.data, ranks), options.steps)
        name = f"speed/step-{ranks.device.type}-{job.name.replace('/', '-')}"
        common.record(name, figures | {"gpu": describe_machine(ranks.device, 1)["hardware"]["gpu"]})


if __name__ == "__main__":
    main()
