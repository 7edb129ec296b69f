"""Time and peak memory of whole commands as models and sources grow."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import CIFAR, first_of_each_class, median_seconds, run_parts
from everken import Classifier

EVERKEN = [sys.executable, "-m", "everken"]


def measured(*words):
    """Seconds, and the most resident memory of the command and its children together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([*EVERKEN, *words], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.02)
    assert process.returncode == 0
    return {"seconds": time.perf_counter() - start, "megabytes": peak / 1e6}


def clusters(path, classes, shots, seed=0, width=384):
    centres = np.random.default_rng(1).standard_normal((classes, 1, width), np.float32)
    z = np.random.default_rng(seed).standard_normal((classes, shots, width), np.float32)
    z += centres
    np.savez(path, embeddings=z.reshape(-1, width), labels=np.repeat(np.arange(classes), shots))
    return path


def million(options):
    return models(options, [100_000])


def models(options, sizes=(1000, 10_000)):
    """So many classes of 10 examples."""
    figures = {}
    for classes in sizes:
        with tempfile.TemporaryDirectory() as folder:
            model, one = Path(folder) / "m.ken", clusters(Path(folder) / "one.npz", 1, 1, seed=2)
            figures[f"{classes} classes"] = {
                "learn_all": measured(
                    "learn", model, clusters(Path(folder) / "e.npz", classes, 10)
                ),
                "info": measured("info", model),
                "predict_one": measured("predict", model, one),
                "learn_one": measured("learn", model, one),
                "forget_one": measured("forget", model, one),
                "forget_one_again": forgetting_again(model, one),
                "forget_one_when_open": forgetting_when_open(model),
                "file_megabytes": model.stat().st_size / 1e6,
            }
    return figures


def forgetting_again(model, example):
    """The median of three more, now that the system has the whole file in its cache."""
    seconds = []
    for _ in range(3):
        measured("learn", model, example)
        seconds.append(measured("forget", model, example)["seconds"])
    return {"seconds": np.median(seconds)}


def forgetting_when_open(path):
    """Seconds for `Classifier.forget` in a program that has used the model: the median of three."""
    model, rows = Classifier(path), list(np.random.default_rng(4).normal(size=(3, 384)))
    model.learn(np.array(rows), "0")
    return {"seconds": median_seconds(lambda: model.forget(rows.pop()), len(rows))}


def wide(options):
    """Ten classes of ten embeddings of 4,096."""
    with tempfile.TemporaryDirectory() as folder:
        model, taught, asked = (Path(folder) / name for name in ("m.ken", "e.npz", "q.npz"))
        return {
            "learn": measured("learn", model, clusters(taught, 10, 10, width=4096)),
            "predict_ten": measured("predict", model, clusters(asked, 10, 1, 2, width=4096)),
            "file_megabytes": model.stat().st_size / 1e6,
        }


def explaining(options):
    """Whole commands on 100 classes, with 100 queries."""
    figures = {}
    for stored in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            model, taught, asked = (Path(folder) / name for name in ("m.ken", "e.npz", "q.npz"))
            measured("learn", model, clusters(taught, 100, stored // 100))
            figures[f"{stored} examples"] = {
                "predict": measured("predict", model, clusters(asked, 100, 1, seed=2)),
                "explain": measured("predict", model, asked, "--explain"),
                "audit": measured("audit", model),
            }
    return figures


def examples(options):
    """One embedding against 100 classes, from Python, in seconds."""
    figures, rng = {}, np.random.default_rng(3)
    for stored in (1000, 10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            model = Classifier(Path(folder) / "m.ken")
            model.learn(clusters(Path(folder) / "e.npz", 100, stored // 100))
            z = rng.normal(size=384)
            figures[f"{stored} examples"] = {
                "learn": median_seconds(lambda m=model: m.learn(rng.normal(size=384), "0"), 21),
                "open_and_predict": median_seconds(
                    lambda m=model, z=z: Classifier(m.path).predict(z), 5
                ),
                "predict": median_seconds(lambda m=model, z=z: m.predict(z), 51),
            }
    return figures


def learning(options):
    """`Classifier.learn` of 50,000 vectors in random order: the quickest of three new models."""

    def timed(path, z, labels):
        model, began = Classifier(path), (time.perf_counter(), time.process_time())
        model.learn(z, labels)
        return time.perf_counter() - began[0], time.process_time() - began[1]

    figures, rng = {}, np.random.default_rng(0)
    for width, classes in ((384, 100), (768, 1000)):
        labels = rng.integers(classes, size=50_000)
        z = rng.standard_normal((classes, width), np.float32)[labels]
        z += rng.standard_normal(z.shape, np.float32)
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder) / f"{number}.ken" for number in range(3)]
            for place, paths in {"in memory": [None] * 3, "to a file": files}.items():
                seconds, processor = min(timed(path, z, labels) for path in paths)
                figures[f"width {width}, {classes} classes, {place}"] = {
                    "seconds": seconds,
                    "processor_seconds": processor,
                }
    return figures


def photos(options):
    """Teaching memory. The small encoder makes 50,000 photos affordable on a CPU."""
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        grocery, cifar = options.data / "grocery/train", options.data / CIFAR.format("train")
        Classifier(encoder="dinov2").embed(next(first_of_each_class(grocery, 1)))
        for count, source in [(15, grocery / "Banana"), (162, grocery)]:
            shots = f"--shots={15 if count == 15 else 2}"
            figures[f"dinov2-small, {count}"] = measured(
                "learn", f"{folder}/{count}", source, shots, "--encoder=dinov2"
            )
        for shots in (50, 500):
            words = (f"{folder}/{shots}", cifar, f"--shots={shots}", "--encoder=handwriting")
            figures[f"handwriting, {100 * shots}"] = measured("learn", *words)
    return figures


if __name__ == "__main__":
    os.environ["EVERKEN_CACHE_MB"] = "0"  # or a second run would encode nothing
    run_parts(__doc__, "scale", models, million, wide, explaining, examples, learning, photos)
