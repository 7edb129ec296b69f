"""The batched inner loop against a plain loop over learners, and one paper-scale step.

python -m benchmarks.papers.inner_loop [--learners 160] [--paper-tasks 32]
"""

import argparse

import torch
from torch.nn import functional

from benchmarks import common
from everken.research.compute.descend import descend
from everken.research.compute.device import keep_freed_memory, pick_device
from everken.research.compute.ranks import Ranks
from everken.research.data.stream import as_tasks
from everken.research.stream.learners.base import Rng
from everken.research.stream.learners.vc_bml import VcBml, VcBmlSettings
from everken.research.stream.network.functional import BLOCKS, ConvNet

NET = ConvNet(width=64, outputs=5)
STEPS, RATE = 3, 0.1


def plain_logits(weights, x):
    # Copies: as views of a row they can start at any address, and cuDNN needs aligned ones.
    layers = {name: value.clone() for name, value in NET.unpack(weights).items()}
    for block in range(BLOCKS):
        x = functional.conv2d(x, layers[f"kernel{block}"].permute(0, 3, 1, 2), padding=1)
        scale, shift = layers[f"scale{block}"], layers[f"shift{block}"]
        x = functional.batch_norm(x, None, None, scale, shift, training=True)
        x = functional.max_pool2d(x.relu(), 2)
    return functional.linear(x.flatten(1), layers["linear"], layers["bias"])


def looped(start, support, query):
    gradients = []
    for learner, first in enumerate(start):

        def loss(weights, x, y, learner=learner):
            return functional.cross_entropy(plain_logits(weights, x[learner]), y[learner])

        weights = first
        for _ in range(STEPS):
            (slope,) = torch.autograd.grad(loss(weights, *support), weights, create_graph=True)
            weights = weights - RATE * slope
        gradients.append(torch.autograd.grad(loss(weights, *query), first)[0])
    return torch.stack(gradients)


def batched(start, support, query):
    def loss(weights, x, y):
        return functional.cross_entropy(NET(weights["w"], x).mT, y, reduction="none").mean(1)

    adapted = descend(
        lambda w, _: loss(w, *support), {"w": start}, steps=STEPS, lr=RATE, second_order=True
    )
    return torch.autograd.grad(loss(adapted, *query).sum(), start)[0]


def random_tasks(count, device):
    return as_tasks(torch.randint(256, (count, 5, 20, 3, 28, 28), dtype=torch.uint8), 5).to(device)


def main():
    device = pick_device()
    gpu = device.type == "cuda"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", type=int, default=160 if gpu else 2)
    parser.add_argument("--paper-tasks", type=int, default=32 if gpu else 1, help="of the 32")
    options = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)

    def seconds(work, repeats=3):
        def finished():
            work()
            if gpu:
                torch.cuda.synchronize()

        return common.median_seconds(finished, repeats)

    tasks = random_tasks(options.learners, device)
    data = [(part.images / 255, part.labels) for part in (tasks.support, tasks.query)]
    start = NET.init(torch.default_generator).repeat(len(tasks), 1).to(device).requires_grad_()
    # This also warms both up.
    agreement = functional.cosine_similarity(looped(start, *data), batched(start, *data)).min()
    plain, ours = (seconds(lambda f=f: f(start, *data)) / len(tasks) for f in (looped, batched))

    settings = VcBmlSettings(memory_mb=32768 if gpu else 4096)
    learner = VcBml(settings, Rng(), Ranks(device=device))
    tasks = random_tasks(options.paper_tasks, device)
    step = seconds(lambda: learner.observe(tasks, Rng()), 3 if gpu else 1)
    figures = {
        "device": torch.cuda.get_device_name(device) if gpu else "cpu",
        "learners": options.learners,
        "plain_loop_ms_a_learner": 1000 * plain,
        "batched_ms_a_learner": 1000 * ours,
        "speed_up": plain / ours,
        "least_cosine_between_gradients": agreement.item(),
        "paper_tasks_timed": len(tasks),
        "paper_step_seconds": step * 32 / len(tasks),
    }
    common.record(f"speed/inner-loop-{device.type}", figures)


if __name__ == "__main__":
    main()
