"""Check each GPU path against the CPU's, then measure what is missing, the most important first.

It stops after --minutes. The same command carries on, and skips whatever has its result.
Each step is a process of its own, so that a fault on the GPU spoils no other.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks import common
from benchmarks.papers.gpu_checks import all_checks
from everken import Classifier
from everken.errors import EverkenError
from everken.research.reproduce.jobs import read_queue
from everken.research.reproduce.reporting import write_reports
from everken.research.reproduce.working import plan_job, work_through
from everken.sources.layouts import read_layout
from everken.sources.reading import Reading
from everken.store.cache import EmbeddingCache

RESULTS = common.ROOT / "results"
SOURCES = {"dinov2": "grocery/train", "siglip2": "grocery/train", "text": "banking77/train.csv"}
SCRIPTS = {"experts_speed": "speed/experts-speed", "inner_loop": "speed/inner-loop"}

# A rehearsal takes each recipe's `small` scale, cut down further and on made-up data.
_EPISODE = {"ways": 2, "shots": 1, "queries": 1}
TINY = {
    "episodic": {
        "data.name": "toy-red",
        "data.size": 22,
        "data.channels": 3,
        "train.steps": 2,
        "train.ways": 2,
        "prior.images": 2,
        **{f"{part}.{key}": n for part in ("validation", "test") for key, n in _EPISODE.items()},
        **{f"{part}.episodes": 2 for part in ("validation", "test")},
    },
    "stream": {
        "datasets": ["toy-red", "toy-blue"],
        "steps": 1,
        "batch": 1,
        "width": 4,
        "size": 16,
        "tests_per_turn": 1,
        **_EPISODE,
        **dict.fromkeys(("test_tasks", "turn_tasks", "monitor_tasks"), 2),
    },
    "incremental": {"data": "toy", "base_classes": 0, "stages": 2, "orders": 1, "examples": 5},
    "few-shot": {"data": "toy", "tasks": 2, "validation_tasks": 1},
}


class Step(NamedTuple):
    name: str
    result: Callable[[], dict | None]
    work: Callable[[], object]
    after: tuple[str, ...] = ()
    """The trials whose winner it takes."""

    @property
    def timed(self):
        return "speed/" in self.name or "/timing-" in self.name


def recorded(name, measure, machine):
    """A step whose figures go to results/gpu.jsonl."""

    def work():
        common.record(f"gpu/{name}", {"device": machine, **measure()})

    return Step(name, partial(common.results().get, f"gpu/{name}"), work)


def encoder_speed(name, options):
    """From files to embeddings, without the cache. The first pass loads the encoder."""
    if options.data is None:
        raise EverkenError("it needs --data")
    model = Classifier(encoder=name, device=options.device)
    model._embedder.cache = EmbeddingCache(options.runs, limit=0)
    count = 2 if options.rehearse else None
    examples = list(islice(read_layout(options.data / SOURCES[name], Reading()), count))
    model.embed(examples[:128])
    began = time.perf_counter()
    model.embed(examples)
    return {"examples": len(examples), "a_second": len(examples) / (time.perf_counter() - began)}


def script(file, name, options):
    """These choose the GPU by themselves. A rehearsal only loads them: on a CPU they are slow."""
    module = f"{__package__}.{file}"
    if options.rehearse:
        return recorded(name, lambda: {"loads": hasattr(import_module(module), "main")}, "cpu")
    run = partial(subprocess.run, [sys.executable, "-m", module], check=True)
    return Step(name, partial(common.results().get, f"{name}-cuda"), run)


def mark_shared(queue, job):
    """Its seconds then say nothing of the method, and reports leave them out."""
    record = queue.result(job)
    for run in [record, *record.get("runs", {}).values()]:
        if "hardware" in run:  # A trial that diverged has none.
            run["hardware"]["shared"] = True
    queue.results.keep(job.name, record)


def queued(queue, prefix, options):
    def work(job):
        runs = options.runs / queue.folder.name
        for _, failure in work_through(queue, options.data, runs, [job.name]):
            if failure:
                raise EverkenError(failure)
        if options.workers > 1:
            mark_shared(queue, job)

    def step(job):
        after = tuple(prefix + trial.name for tuning in job.tuned for trial in queue.trials(tuning))
        return Step(prefix + job.name, partial(queue.result, job), partial(work, job), after)

    return list(map(step, queue.jobs))


def tiny(job):
    plan = plan_job(job, {})  # The job as it stands must be valid too.
    kind = next(iter(plan.variants.values()), plan).settings["experiment"]
    changes = TINY[kind] | {"device": "cpu"}
    if kind == "episodic" and plan.variants:  # A study may bring backbones that need whole images.
        changes["data.size"] = 84
    if "backbone.widths" in job.settings:
        changes["backbone.widths"] = [4] * len(job.settings["backbone.widths"])
    return replace(job, scale="small", settings=job.settings | changes)


def plan(options):
    """The checks, the measurements in order, and the queues whose reports to remake."""
    machine = "cpu" if options.rehearse else torch.cuda.get_device_name()
    card, cards = re.sub(r"\W+", "-", machine), 2 if options.rehearse else torch.cuda.device_count()
    found = all_checks(options.device, options.runs / "checks" / card, cards)
    checks = [recorded(f"checks/{card}/{name}", check, machine) for name, check in found.items()]
    queue = read_queue(RESULTS / "gpu" / "queue.toml")
    if options.rehearse:
        folder = common.ROOT / "results" / "gpu"
        queues = {"": replace(queue, folder=folder, jobs=list(map(tiny, queue.jobs)))}
    else:
        pages = {f"{p}/": read_queue(RESULTS / p / "queue.toml") for p in ("gemcl", "stream")}
        queues = {"": queue, **pages}
    speeds = [
        *(recorded(f"speed/{n}", partial(encoder_speed, n, options), machine) for n in SOURCES),
        *(script(file, name, options) for file, name in SCRIPTS.items()),
    ]
    steps = speeds + [step for name, one in queues.items() for step in queued(one, name, options)]
    steps.sort(key=lambda step: not step.name.startswith("headline/"))
    return checks, steps, list(queues.values())


def attempt(steps, options, deadline):
    """How many fail. A failure does not hold up the rest."""
    started = {}

    def fails(step):
        wait([started[name] for name in step.after if name in started])
        left = deadline - time.monotonic() if options.minutes > 0 else None
        if left is not None and left <= 0:
            return False
        command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--step", step.name]
        try:
            failed = subprocess.run(command, timeout=left).returncode != 0
        except subprocess.TimeoutExpired:
            print(f"{step.name}: out of time", flush=True)
            return False
        print(f"{step.name}: {'not done' if failed else 'done'}", flush=True)
        return failed

    pool = ThreadPoolExecutor(options.workers)
    try:
        for step in steps:
            wanted = any(fnmatch(step.name, pattern) for pattern in options.only)
            if wanted and not step.result() and not (step.timed and options.workers > 1):
                started[step.name] = pool.submit(fails, step)
        return sum(outcome.result() for outcome in started.values())
    finally:
        pool.shutdown(cancel_futures=True)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=os.environ.get("EVERKEN_DATA"), help="the folder of data sets")
    add("--runs", type=Path, default=Path("runs/gpu"), help="the folder for the runs' own folders")
    add("--minutes", type=float, default=9, help="when to stop; 0 is never")
    add("--only", nargs="+", default=["*"], metavar="PATTERN", help="such as 'headline/*'")
    add("--workers", type=int, default=1, help="steps at once; above 1, nothing is timed")
    add("--step", help=argparse.SUPPRESS)  # What a worker is to do.
    add("--rehearse", action="store_true", help="on the CPU, at a tiny scale, writing under --runs")
    options = parser.parse_args()
    if options.workers < 1:
        parser.error("--workers must be at least 1")
    return options


def main():
    options = arguments()
    options.device = "cpu" if options.rehearse else "cuda"
    if options.rehearse:
        common.ROOT = options.runs = options.runs / "rehearsal"
    elif not torch.cuda.is_available():
        raise EverkenError("torch sees no GPU. --rehearse tries this command on the CPU")
    checks, steps, queues = plan(options)
    if options.step:
        next(step for step in checks + steps if step.name == options.step).work()
        return 0
    deadline, errors = time.monotonic() + 60 * options.minutes, 0
    try:
        if errors := attempt(checks, options, deadline):
            print("A check failed, so nothing is measured. --only PATTERN measures all the same.")
        else:
            errors = attempt(steps, options, deadline)
    except KeyboardInterrupt:
        print("Stopped. The same command carries on.")
    for page in (page for queue in queues for page in write_reports(queue)):
        print(f"wrote {page}")
    left = [step.name for step in checks + steps if not step.result()]
    print(
        f"{len(left)} of {len(checks + steps)} are left" + "".join(f", from {n}" for n in left[:1])
    )
    return min(errors, 1)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (EverkenError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
