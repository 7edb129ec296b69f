"""How far the fast path and int8 move embeddings and answers from exact float32's."""

import csv
import warnings
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np

from benchmarks.common import (
    CIFAR,
    FLOWERS,
    MINI,
    first_of_each_class,
    ranks_within_class,
    run_parts,
)
from everken import Classifier, EverkenWarning
from everken.encoders import identify, open_encoder

# Each is whether it is int8, and whether it is fast.
PATHS = {
    "exact": (False, False),
    "fast": (False, True),
    "int8": (True, True),
    "int8-onnx": (True, False),
}
# The examples to teach, how many of each class, and the queries.
SPLIT = {
    "grocery": ("grocery/train", 5, "grocery/validation"),
    "steel": ("steel/train", 15, "steel/test"),
    "banking77": ("banking77/train.csv", 5, "banking77/test.csv"),
}
# Of these, each photo is asked about once, by a model of the other folds.
FOLDED = {
    "omniglot": "omniglot/train-00000-of-00001.parquet",
    "cifar100": CIFAR.format("train"),
    "flowers102": FLOWERS,
    "mini-imagenet": MINI,
}
CLASSES, PHOTOS, FOLDS = 20, 8, 4
PHOTO_ENCODERS = ("dinov2", "siglip2")


@cache
def examples(source, shots, classes=None):
    """(content, label) pairs: each class's first examples, of classes drawn with seed 0."""
    if source.suffix == ".csv":
        with source.open(newline="", encoding="utf-8") as file:
            pairs = [(row["text"], row["category"]) for row in csv.DictReader(file)]
        ranks = ranks_within_class([label for _, label in pairs])
        return [pair for pair, rank in zip(pairs, ranks, strict=True) if rank < (shots or np.inf)]
    items = list(first_of_each_class(source, shots))
    labels = sorted({item.label for item in items})
    if classes:
        labels = np.random.default_rng(0).choice(labels, classes, replace=False).tolist()
    return [(item.load(), item.label) for item in items if item.label in labels]


def embedded(options, encoder, path, source, shots=None, classes=None):
    pairs = examples(options.data / source, shots, classes)
    file = options.cache / f"arithmetic-{encoder}-{path}-{source.replace('/', '-')}.npy"
    if not file.exists():
        int8, fast = PATHS[path]
        network = open_encoder(replace(identify(encoder, int8), fast=fast), "cpu")
        prepared, rows = (network.prepare(content, source) for content, _ in pairs), []
        while batch := list(islice(prepared, network.batch)):
            rows.append(network.encode(batch))
        options.cache.mkdir(parents=True, exist_ok=True)
        np.save(file, np.concatenate(rows))
    return np.load(file), np.array([label for _, label in pairs])


def answers(encoder, z, labels, queries):
    model = Classifier(encoder=encoder, names=False)
    model.learn(z, labels)
    return np.array([prediction.label for prediction in model.predict(queries)])


def outcome(options, encoder, name, taught_by, asked_by):
    """The queries' embeddings, the answers, and the true labels."""
    if name in SPLIT:
        lesson, shots, test = SPLIT[name]
        queries, truth = embedded(options, encoder, asked_by, test)
        taught = embedded(options, encoder, taught_by, lesson, shots)
        return queries, answers(encoder, *taught, queries), truth
    (z, truth), (queries, _) = (
        embedded(options, encoder, path, FOLDED[name], PHOTOS, CLASSES)
        for path in (taught_by, asked_by)
    )
    folds, found = ranks_within_class(truth) % FOLDS, truth.copy()
    for fold in range(FOLDS):
        held = folds == fold
        found[held] = answers(encoder, z[~held], truth[~held], queries[held])
    return queries, found, truth


def compared(options, encoder, name, taught_by, asked_by):
    z, expected, truth = outcome(options, encoder, name, "exact", "exact")
    queries, found, _ = outcome(options, encoder, name, taught_by, asked_by)
    z, queries = (rows.astype(float) for rows in (z, queries))
    lengths = np.linalg.norm(z, axis=1) * np.linalg.norm(queries, axis=1)
    gaps = 1 - (z * queries).sum(axis=1) / lengths
    return {
        "queries": len(truth),
        "one_minus_cosine": {"mean": gaps.mean(), "worst": gaps.max()},
        "labels_changed": int((found != expected).sum()),
        "accuracy": {"exact": np.mean(expected == truth), "this": np.mean(found == truth)},
    }


def agreement(options):
    """Queries on the fast path, to a model taught on it and to one taught in float32."""
    sets = [(encoder, name) for name in ("grocery", "steel", *FOLDED) for encoder in PHOTO_ENCODERS]
    return {
        f"{encoder} {name}": {
            f"taught {path}": compared(options, encoder, name, path, "fast")
            for path in ("fast", "exact")
        }
        for encoder, name in [*sets, ("text", "banking77")]
    }


def int8_accuracy(options):
    """A model taught on the fast path, and asked there. Grocery's is also asked through ONNX."""
    sets = [(encoder, name) for name in ("grocery", "steel") for encoder in PHOTO_ENCODERS]
    return {
        f"{encoder} {name}": {
            f"asked {path}": compared(options, encoder, name, "int8", path)
            for path in ("int8", "int8-onnx")[: 2 if name == "grocery" else 1]
        }
        for encoder, name in sets
    }


if __name__ == "__main__":
    warnings.filterwarnings("ignore", category=EverkenWarning)  # about vectors that name no encoder
    run_parts(__doc__, "speed", agreement, int8_accuracy)
