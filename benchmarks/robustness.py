"""Damaged files, killed writers and simultaneous predictions. The tests run a few of each."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np
from common import ROOT, run_parts

from everken import Classifier, EverkenError

VERSION_1 = ROOT / "tests" / "fixtures" / "release-0.1" / "pooled.ken"


def clusters(classes, shots, dim, seed=0):
    centres = np.random.default_rng(1).standard_normal((classes, 1, dim), np.float32)
    z = np.random.default_rng(seed).standard_normal((classes, shots, dim), np.float32) + centres
    return z.reshape(-1, dim), np.repeat(np.arange(classes), shots)


def harm(sound, rng):
    """The file cut short, with a block zeroed, or with one byte changed."""
    kind, data = rng.choice(["truncated", "zeroed", "flipped"]), bytearray(sound)
    if kind == "truncated":
        lost = rng.integers(1, len(data) if rng.random() < 0.5 else 9000)
        return kind, data[:-lost]
    if kind == "zeroed":
        size = rng.choice([512, 4096])
        first = rng.integers(len(data) // size) * size
        data[first : first + size] = bytes(int(size))
    else:  # most zeros are padding, where a change could do no harm
        data[rng.choice(np.flatnonzero(np.frombuffer(sound, np.uint8)))] ^= rng.integers(1, 256)
    return kind, data


def questions(queries):
    return [
        lambda model: [p.to_dict() for p in model.predict(queries, explain=2)],
        lambda model: model.info(),
        lambda model: model.examples(),
        lambda model: model.history(),
        lambda model: asdict(model.audit(top=3)),
    ]


def damage_outcomes(path, queries, count, asked=slice(None)):
    """How each harmed copy of the model fares. Any other error than everken's own is raised."""
    asks, sound, rng = questions(queries)[asked], path.read_bytes(), np.random.default_rng(0)
    right, outcomes = [ask(Classifier(path)) for ask in asks], Counter()
    for _ in range(count):
        kind, data = harm(sound, rng)
        path.write_bytes(data)
        model, outcome = Classifier(path), "unchanged"
        for ask, expected in zip(asks, right, strict=True):
            try:
                outcome = outcome if ask(model) == expected else "WRONG"
            except EverkenError as error:
                outcome = "WRONG" if outcome == "WRONG" or "\n" in str(error) else "refused"
        outcomes[f"{kind}, {outcome}"] += 1
    return dict(sorted(outcomes.items()))


def worked_model(path):
    model = Classifier(path)
    model.learn(*clusters(8, 12, 48), message="first")
    model.learn(*clusters(4, 3, 48, seed=1))
    model.rename("0", "zero")
    model.undo(2)
    return model


def damage(options):
    with tempfile.TemporaryDirectory() as folder:
        worked_model(path := Path(folder) / "m.ken")
        return damage_outcomes(path, clusters(8, 1, 48, seed=2)[0], 1000)


VERBS = {
    "learn": lambda model: model.learn(*clusters(6, 40, 8, seed=5)),
    "learn --relabel": lambda model: model.learn(clusters(4, 50, 8)[0][:60], "r", relabel=True),
    "describe": lambda model: model.describe("waiting"),
    "relabel": lambda model: model.relabel(model.examples(limit=1)[0].id, "moved"),
    "rename": lambda model: model.rename("007", "crème", merge=True),
    "merge": lambda model: model.merge(model.path.with_name("other.ken")),
    "undo": lambda model: model.undo(),
    "forget": lambda model: model.forget(label="007"),
    "set_head": lambda model: model.set_head("gemcl"),
    "dismiss": lambda model: model.dismiss("0" * 16),
    "save": lambda model: Classifier(model.path.with_name("other.ken")).save(
        model.path, overwrite=True
    ),
    "migration": lambda model: model.learn(np.ones(8), "first change"),
}


def state(path):
    model = Classifier(path)
    model.check()
    return model.info(), model.examples(), [change.summary for change in model.history()]


def killed(path, verb, delay):
    """Run the verb in a child and kill it. Returns whether it had returned, and its seconds."""
    heard, said = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(said, b"<")
            VERBS[verb](Classifier(path))
            os.write(said, b">")
        finally:
            os._exit(0)
    os.close(said)
    os.read(heard, 1)
    began = time.perf_counter()
    if delay is not None:
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    acknowledged = os.read(heard, 1) == b">"
    os.close(heard)
    return acknowledged, time.perf_counter() - began


def kill_outcomes(folder, count):
    path, rng, outcomes = folder / "m.ken", np.random.default_rng(0), Counter()
    Classifier(folder / "other.ken").learn(*clusters(5, 30, 8, seed=6))
    Classifier(shutil.copy(VERSION_1, folder / "start.ken")).learn(*clusters(4, 50, 8))
    for number, verb in enumerate(VERBS):
        start = VERSION_1 if verb == "migration" else folder / "start.ken"
        before = state(shutil.copyfile(start, path))
        finished, seconds = killed(path, verb, None)
        after = state(path)
        assert finished and after != before, verb
        for _ in range(number, count, len(VERBS)):
            shutil.copyfile(start, path)
            acknowledged, _ = killed(path, verb, rng.uniform(0, 1.1 * seconds))
            journal = path.with_name("m.ken-journal")
            outcomes["in mid-write"] += journal.exists()
            now = state(path)
            outcome = "landed" if now == after else "as before" if now == before else "BROKEN"
            outcomes["LOST" if acknowledged and now != after else outcome] += 1
            journal.unlink(missing_ok=True)
    return dict(outcomes)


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
            script = (
                f"import robustness as r; r._predict_after_a_lesson('{folder}/m.ken', {threads})"
            )
            command, here = [sys.executable, "-c", script], Path(__file__).parent
            runs = [subprocess.check_output(command, cwd=here).split() for _ in range(3)]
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
