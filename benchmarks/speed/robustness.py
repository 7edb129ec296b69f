"""Damaged files, killed writers and simultaneous predictions. The tests run a few of each."""

import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks.common import run_parts
from everken import Classifier
from tests.classifier.harms import clusters, damage_outcomes, kill_outcomes, worked_model


def damage(options):
    with tempfile.TemporaryDirectory() as folder:
        worked_model(path := Path(folder) / "m.ken")
        return damage_outcomes(path, clusters(8, 1, 48, seed=2)[0], 1000)


def kills(options):
    with tempfile.TemporaryDirectory() as folder:
        return kill_outcomes(Path(folder), 204)


def signals(options):
    """Seconds from a signal to the end of a command that waits for a lock, or inverts a matrix."""
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        worked_model(locked := Path(folder) / "locked.ken")
        Classifier(wide := Path(folder) / "wide.ken").learn(*clusters(4, 1024, 4096))
        np.savez(query := Path(folder) / "q.npz", embeddings=np.ones((1, 4096)))
        holder = sqlite3.connect(locked, isolation_level=None)
        holder.execute("BEGIN EXCLUSIVE")
        for doing, words in {"waiting": ["info", locked], "busy": ["predict", wide, query]}.items():
            for stop in (signal.SIGINT, signal.SIGTERM):
                command = subprocess.Popen(
                    [sys.executable, "-m", "everken", *words],
                    preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                )
                time.sleep(4)
                assert command.poll() is None
                command.send_signal(stop)
                began = time.perf_counter()
                command.wait()
                figures[f"{doing}, {stop.name}"] = time.perf_counter() - began
        holder.close()
    return figures


def _predict_after_a_lesson(path, threads):
    import resource

    model, rng = Classifier(path), np.random.default_rng()
    model.learn(rng.normal(size=384), "0")
    workers = [
        threading.Thread(target=model.predict, args=(rng.normal(size=384),)) for _ in range(threads)
    ]
    began, processor = time.perf_counter(), time.process_time()
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(time.perf_counter() - began, time.process_time() - processor, megabytes)


def together(options):
    """Predictions just after a lesson, at 10,000 classes of 5: the median of three processes."""
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            f"{folder}/e.npz",
            **dict(zip(("embeddings", "labels"), clusters(10_000, 5, 384), strict=True)),
        )
        learn = [sys.executable, "-m", "everken", "learn", f"{folder}/m.ken", f"{folder}/e.npz"]
        subprocess.run(learn, check=True)
        for threads in (1, 16):
            call = f"_predict_after_a_lesson('{folder}/m.ken', {threads})"
            command = [sys.executable, "-c", f"import {__spec__.name} as r; r.{call}"]
            runs = [subprocess.check_output(command).split() for _ in range(3)]
            medians = np.median(np.array(runs, float), axis=0).tolist()
            names = ("seconds", "processor_seconds", "megabytes")
            figures[f"{threads} at once"] = dict(zip(names, medians, strict=True))
    return figures


def undoing(options):
    """Processor seconds for a lesson over 100 classes of a model of 50,000, and for undoing it."""
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        model = Classifier(Path(folder) / "m.ken")
        model.learn(*clusters(100, 500, 384))
        for shots in (1, 10, 100):
            lesson, began = clusters(100, shots, 384, seed=shots), time.process_time()
            model.learn(*lesson)
            taught = time.process_time()
            model.undo()
            figures[f"{100 * shots} examples"] = {
                "learn": taught - began,
                "undo": time.process_time() - taught,
            }
    return figures


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, "robustness", damage, kills, signals, together, undoing)
