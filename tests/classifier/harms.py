"""Damage a model's file, or kill its writer. The robustness benchmark does more of the same."""

import os
import shutil
import signal
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np

from everken import Classifier, EverkenError

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "release-0.1" / "pooled.ken"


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
