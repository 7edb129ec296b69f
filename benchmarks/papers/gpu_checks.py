"""Each GPU path against the CPU's. A check returns its figures, or raises an error."""

import subprocess
import sys
from functools import partial

import numpy as np
from PIL import Image

from everken.encoders import identify, open_encoder
from everken.errors import EverkenError
from everken.research.episodic.methods import METHODS as EPISODIC
from everken.research.experiments import find_experiment
from everken.research.incremental.methods import METHODS as INCREMENTAL
from everken.research.recipes import plan_recipe
from everken.research.runs.execute import execute
from everken.research.runs.records import read_result
from everken.research.stream.learners import METHODS as STREAM

ENCODERS = ("handwriting", "dinov2", "text", "siglip2")
TEXTS = ["My card has not arrived", "Why was I charged twice for one coffee last Tuesday?"]
LEAST_COSINE = 0.9999
# Training draws its episodes on the device, so two devices differ as two seeds do.
SAME_DRAWS, OTHER_DRAWS = 0.01, 0.15


def require(kept, figures):
    if not kept:
        raise EverkenError(f"it disagrees with the CPU: {figures}")
    return figures


def encoder(name, device):
    spec, rng = identify(name), np.random.default_rng(0)
    photos = [Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)) for _ in range(2)]

    def embedded(where):
        opened = open_encoder(spec, where)
        examples = TEXTS if spec.reads == "text" else photos
        z = opened.encode([opened.prepare(example, "check") for example in examples])
        return z / np.linalg.norm(z, axis=1, keepdims=True)

    # In a rehearsal, the CPU's usual runtime stands in for the GPU.
    cosine = float((embedded("torch-cpu") * embedded(device)).sum(axis=1).min())
    return require(cosine >= LEAST_COSINE, {"least_cosine": cosine})


def method(protocol, name, device, runs):
    """The toy problem of `check_learner`. On a GPU this takes bfloat16, compiling and the graph."""
    toy, trains = find_experiment(protocol).toy, protocol != "incremental"

    def result(side, *changes):
        plan = plan_recipe(toy.recipe, None, [*toy.longer, f"method={name}", *changes])
        return execute(plan, None, runs / f"{protocol}-{name}-{side}")

    reference = result("cpu", "device=cpu")
    # In a rehearsal, another seed stands in for the GPU's own draws.
    changes = ["precision=auto" if device == "cuda" else "seed=1"] if trains else []
    tried = result("gpu", f"device={device}", *changes)
    figures = {"cpu": reference["accuracy"], "gpu": tried["accuracy"]}
    gap = abs(figures["cpu"] - figures["gpu"])
    return require(gap <= (OTHER_DRAWS if trains else SAME_DRAWS), figures)


def two_ranks(device, runs):
    """Two ranks under torchrun, which on GPUs talk through NCCL, against one."""
    toy = find_experiment("episodic").toy
    changes = [*toy.brief, f"device={device}", "train.compile=never"]
    one = execute(plan_recipe(toy.recipe, None, changes), None, runs / "one-rank")
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", "-m", "--", "everken", "train", toy.recipe]
    command += [f"--out={runs / 'two-ranks'}", *(f"--set={change}" for change in changes)]
    subprocess.run(command, check=True)
    figures = {"one": one["accuracy"], "two": read_result(runs / "two-ranks")["accuracy"]}
    return require(abs(figures["one"] - figures["two"]) <= 0.05, figures)


def all_checks(device, runs, cards):
    checks = {f"encoder-{name}": partial(encoder, name, device) for name in ENCODERS}
    registries = {"episodic": EPISODIC, "stream": STREAM, "incremental": INCREMENTAL}
    for protocol, registry in registries.items():
        for name in registry.names():
            checks[f"{protocol}-{name}"] = partial(method, protocol, name, device, runs)
    if cards > 1:
        checks["two-ranks"] = partial(two_ranks, device, runs)
    return checks
