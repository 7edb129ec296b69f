"""What the benchmarks share: arguments, cached embeddings, timing and result files."""

import argparse
import json
import platform
import subprocess
import tempfile
import time
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import numpy as np

from everken.maths.arrays import ranks_in_class
from everken.maths.cores import thread_count
from everken.research.runs.results import Results
from everken.sources import read_source

ROOT = Path(__file__).resolve().parent.parent
CIFAR = "cifar100/{}-00000-of-00001.parquet"
FLOWERS = "flowers102/train-00000-of-00001.parquet"
MINI = "mini-imagenet/test-00000-of-00001.parquet"


def parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="folder of data sets")
    parser.add_argument("--cache", type=Path, default=ROOT / "runs" / "benchmarks")
    parser.add_argument("--peers-python", default=ROOT / ".venv-peers" / "bin" / "python")
    return parser


def run_parts(description, study, *parts):
    """Run the parts named on the command line, or all, each into a line of results/STUDY.jsonl."""
    arguments = parser(description)
    named = {part.__name__.replace("_", "-"): part for part in parts}
    arguments.add_argument("--only", nargs="+", choices=named, default=list(named))
    options = arguments.parse_args()
    for name in options.only:
        record(f"{study}/{name}", named[name](options))


def run_peer(options, job, **arrays):
    """Run a function of `peers/jobs.py` in the peers' own environment."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "arrays.npz", **arrays)
        command = [options.peers_python, ROOT / "benchmarks/peers/jobs.py", job, path]
        return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


def first_of_each_class(source, count):
    seen = Counter()
    for item in read_source(source):
        seen[item.label] += 1
        if count is None or seen[item.label] <= count:
            yield item


def mixed_shots(labels, cycle=(1, 2, 5, 15)):
    """Classes, in name order, keep their first 1, 2, 5, 15, 1, 2, ... examples."""
    numbers = np.unique(labels, return_inverse=True)[1]
    return ranks_in_class(labels) < np.array(cycle)[numbers % len(cycle)]


def median_seconds(work, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def processor():
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()


def results():
    return Results(ROOT / "results")


def record(name, figures):
    """Print the figures, and keep them in results/ with what they were measured on."""
    packages = ("numpy", "torch", "onnxruntime", "scikit-learn", "transformers")
    result = {
        "hardware": {"processor": processor(), "cores": thread_count()},
        "versions": {package: version(package) for package in packages},
        "figures": json.loads(json.dumps(figures), parse_float=lambda x: float(f"{float(x):.4g}")),
    }
    results().keep(name, result)
    results().fold([name])
    print(json.dumps(result["figures"], indent=1))
