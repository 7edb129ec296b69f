"""The light install: its size, and whether its models and the full install's are interchangeable.

Run it with the full install's Python, on Linux. `size` installs this repository's last commit.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import ROOT, run_parts
from everken import Classifier, Text
from everken.export import export_encoder
from everken.sources.inputs import first_shots, read_inputs

PROJECT = ROOT / "packaging" / "lite"
FROM_GIT = f"everken @ git+file://localhost{ROOT}#subdirectory=packaging/lite"
CLASSES, SHOTS, QUERIES = 6, 3, 4


def install(environment, *arguments):
    if not environment.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    pip = [environment / "bin" / "pip", "install", "--quiet", "-c", ROOT / "constraints.txt"]
    subprocess.run([*pip, *arguments], check=True, env=alone())


def alone(**variables):
    """Keeps this checkout's source from the light install."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables


def megabytes(folder):
    files = [path.lstat() for path in folder.rglob("*")]
    return {
        "files": sum(file.st_size for file in files) / 1e6,
        "disk_blocks": sum(file.st_blocks for file in files) * 512 / 1e6,
    }


def size(options):
    """Whole virtual environments, each with the pip and setuptools that it starts with."""
    sizes = {}
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "venv", compiled := Path(scratch, "a")], check=True)
        sizes["empty environment"] = megabytes(compiled)
        install(compiled, PROJECT)
        sizes["plain"] = megabytes(compiled)
        install(compiled, f"{PROJECT}[text]")
        sizes["with text"] = megabytes(compiled)
        install(lean := Path(scratch, "b"), "--no-compile", FROM_GIT)
        sizes["no-compile, from a git URL"] = megabytes(lean)
        install(lean, "--no-compile", f"{PROJECT}[text]")
        sizes["no-compile with text"] = megabytes(lean)
        for command in (["everken", "demo"], ["python", "-c", "import everken.serve.running"]):
            command[0] = lean / "bin" / command[0]
            subprocess.run(command, check=True, env=alone(PYTHONDONTWRITEBYTECODE=""))
        sizes["no-compile with text, after use"] = megabytes(lean)
    return sizes


def on_device(options, folder, *words):
    """Run the light install's command with an empty cache. Gives its output, and its peak MB."""
    if not (environment := options.cache / "light").exists():
        install(environment, f"{PROJECT}[text]")
    # A child's peak starts at its parent's size, so a small process stands in between.
    script = """if True:
        import resource, subprocess, sys
        subprocess.run([sys.executable, "-m", "everken", *sys.argv[1:]], check=True)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)"""
    command = [environment / "bin" / "python", "-c", script, *words]
    with tempfile.TemporaryDirectory() as cache:
        printed = subprocess.check_output(command, cwd=folder, env=alone(EVERKEN_CACHE=cache))
    *lines, peak = printed.splitlines()
    return lines, float(peak)


def listed(path, items):
    rows = [
        {"text": one.text} if isinstance(one, Text) else {"path": str(Path(one.source).resolve())}
        for one in items
    ]
    lines = [json.dumps(row | {"label": one.label}) for row, one in zip(rows, items, strict=True)]
    path.write_text("\n".join(lines))
    return path


def interchange(options, encoder, int8=False):
    """Each install teaches half the classes. Each then merges the halves, and predicts."""
    data, suffix = ("banking77", ".csv") if encoder == "text" else ("grocery", "")
    taught, asked = (
        list(first_shots(read_inputs(options.data / data / f"{split}{suffix}"), count))
        for split, count in (("train", SHOTS), ("test", QUERIES))
    )
    labels = sorted({one.label for one in taught})[::13][:CLASSES]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        here, there = (
            listed(folder / f"{n}.jsonl", [one for one in taught if one.label in labels[n::2]])
            for n in range(2)
        )
        queries = [one for one in asked if one.label in labels]
        everything, first = listed(folder / "q.jsonl", queries), queries[:1]
        full = Classifier(folder / "full.ken", encoder=encoder, int8=int8)
        full.learn(here)
        export_encoder(full, portable := folder / "portable")

        def light(*words):
            return on_device(options, folder, *words)

        _, teaching = light("learn", "light.ken", there, "--encoder", portable)
        light("merge", "both.ken", "light.ken", "full.ken")
        _, predicting = light("predict", "both.ken", listed(folder / "one.jsonl", first))
        light("embed", everything, "--out", "q.npz", "--encoder", portable)
        answers = map(json.loads, light("predict", "both.ken", everything, "--format", "jsonl")[0])
        full.merge(folder / "light.ken")
        pairs = list(zip(answers, full.predict(everything), strict=True))
        cosines = (np.load(folder / "q.npz")["embeddings"] * full.embed(everything)).sum(axis=1)
        return {
            "folder_megabytes": {f.name: f.stat().st_size / 1e6 for f in portable.iterdir()},
            "peak_megabytes": {"teaching new classes": teaching, "predicting one": predicting},
            "queries": len(pairs),
            "same_answer": sum(a["label"] == b.label for a, b in pairs),
            "largest_probability_gap": max(abs(a["probability"] - b.probability) for a, b in pairs),
            "one_less_smallest_cosine": float(1 - cosines.min()),
        }


def dinov2(options):
    return {"float32": interchange(options, "dinov2"), "int8": interchange(options, "dinov2", True)}


def text(options):
    return {"float32": interchange(options, "text"), "int8": interchange(options, "text", True)}


def siglip2(options):
    return {"float32": interchange(options, "siglip2")}


if __name__ == "__main__":
    run_parts(__doc__, "light", size, dinov2, text, siglip2)
