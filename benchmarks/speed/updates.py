"""Processor milliseconds to add a class to an open model and predict, as models grow.

Classes are five random embeddings of 384. With names, the model has the `text` encoder's settings.
"""

import time
from types import SimpleNamespace

import numpy as np

from benchmarks.common import run_parts
from everken import Classifier
from everken.estimator import ContinualClassifier

SHOTS, WIDTH, ADDED = 5, 384, 9


def milliseconds(*steps):
    start = time.process_time()
    for step, *arguments in steps:
        step(*arguments)
    return 1000 * (time.process_time() - start)


def with_names(names):
    model = Classifier(encoder="text")
    model._embedder.choice.open = lambda spec: SimpleNamespace(
        spec=spec, describe=lambda labels: names[list(map(int, labels))]
    )
    return model


def updates(options):
    figures = {}
    for classes in (100, 1000, 10_000):
        rng, size = np.random.default_rng(0), classes + ADDED
        rows = rng.normal(size=(size, 1, WIDTH)) + 2 * rng.normal(size=(size, SHOTS + 1, WIDTH))
        rows = (rows / np.linalg.norm(rows, axis=2, keepdims=True)).astype(np.float32)
        z, y = rows[:classes, :SHOTS].reshape(-1, WIDTH), np.arange(classes).repeat(SHOTS)
        models = {
            "ContinualClassifier": ContinualClassifier(),
            "Classifier": Classifier(),
            "Classifier with names": with_names(rows[:, SHOTS]),
        }
        for name, model in models.items():
            learn, predict = getattr(model, "learn", None) or model.partial_fit, model.predict
            learn(z, y)
            first = milliseconds((predict, z[:1]))
            added = [
                milliseconds((learn, rows[c, :SHOTS], np.full(SHOTS, c)), (predict, z[:1]))
                for c in range(classes, size)
            ]
            figures[f"{name}, {classes} classes"] = {
                "first_prediction": first,
                "add_and_predict": np.median(added),
                "predict_1000": milliseconds((predict, z[:1000])),
            }
    return figures


def refitting(options):
    """One more example among 80 classes that are large enough for the regression."""
    figures, rng = {}, np.random.default_rng(0)
    for shots in (15, 125):
        z = (rng.normal(size=(80, WIDTH)) + 4 * rng.normal(size=(shots + 1, 80, WIDTH))).astype(
            "f4"
        )
        model = Classifier()
        model.learn(z[:shots].reshape(-1, WIDTH), np.tile(np.arange(80), shots))
        figures[f"{80 * shots} examples"] = {
            "add_and_predict": milliseconds((model.learn, z[-1, 0], 0), (model.predict, z[0, :1])),
            "predict_1000": milliseconds((model.predict, z.reshape(-1, WIDTH)[:1000])),
        }
    return figures


if __name__ == "__main__":
    run_parts(__doc__, "scale", updates, refitting)
