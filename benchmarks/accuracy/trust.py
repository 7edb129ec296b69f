"""Calibration, strangers, the audit and the export."""

import json
import tempfile
from collections import defaultdict
from contextlib import suppress
from itertools import product
from operator import contains
from pathlib import Path

import numpy as np

from benchmarks.common import run_parts, run_peer
from benchmarks.labelled import SUBSETS, Labelled, grocery, labelled, taught_model
from everken import UNKNOWN, Classifier
from everken.errors import EverkenError
from everken.export import export_onnx
from everken.maths.arrays import ranks_in_class
from everken.sources import read_source
from everken.sources.images import decode, to_pixels

SWAP_SEEDS, STRANGER_SEEDS = (0, 1, 2), range(5)
# Each encoder's set and shots.
CALIBRATED = [
    ("siglip2", "grocery", (1, 2, 5, 15)),
    ("siglip2", "cifar100", (1, 2, 5, 15)),
    ("dinov2", "grocery", (1, 2, 5, 15)),
    ("dinov2", "cifar100", (1, 2, 5, 15)),
    ("text", "banking77", (1, 2, 5, 15)),
    ("text-large", "banking77", (1, 2, 5, 15)),
    ("multilingual", "xsid-de", (1, 2, 5)),
    ("handwriting", "omniglot", (1, 2, 5, 15)),
    ("handwriting2", "omniglot", (1, 2, 5, 15)),
]


def taught(z, labels):
    model = Classifier()
    model.learn(z, labels)
    return model


def unrelated(options, encoder):
    """80 photos: of 20 CIFAR-100 classes, and with DINOv2 also of 20 Flowers classes."""
    if encoder == "siglip2":
        return labelled(options, encoder, "cifar100").first(4).z
    return np.concatenate([labelled(options, encoder, name).first(2).z for name in SUBSETS])


def unknown_share(predictions):
    return None if predictions[0].unknown is None else np.mean([p.unknown for p in predictions])


def train_and_test(options, encoder, name):
    """The training examples are in a seeded order."""
    if name == "omniglot":
        drawings = labelled(options, encoder, name)
        first = ranks_in_class(drawings.labels) < 15
        train, test = drawings.pick(first), drawings.pick(~first)
    else:
        parts = ("every" if name == "cifar100" else "train", "test")
        train, test = (labelled(options, encoder, f"{name}-{part}") for part in parts)
    return train.shuffled(np.random.default_rng(0)), test


def calibration(options):
    figures = {}
    for encoder, name, all_shots in CALIBRATED:
        train, test = train_and_test(options, encoder, name)
        for shots in all_shots:
            model = taught_model(options, encoder, train.first(shots))
            result = model.evaluate(*test)
            row = figures[f"{encoder}, {name}, {shots} shots"] = {
                "accuracy": result.accuracy,
                "calibration_error": result.calibration_error,
                "taught_rejected": result.rejected,
            }
            with suppress(EverkenError):  # too few examples to promise a coverage
                sets = [p.prediction_set for p in model.predict(test.z, coverage=0.9)]
                row["coverage_of_90%_sets"] = np.mean(list(map(contains, sets, test.labels)))
                row["mean_set_size"] = np.mean(list(map(len, sets)))
            if name == "grocery":
                predictions = model.predict(unrelated(options, encoder))
                row["unrelated_rejected"] = unknown_share(predictions)
    return figures


def strangers(options):
    """A quarter of the classes are left out, and half of those are taught: not at all, as
    strangers, or as one ordinary class. Each figure is a list over the draws."""
    figures = {}
    for encoder, name, shots in (("text", "banking77", 20), ("siglip2", "grocery", 15)):
        train, test = train_and_test(options, encoder, name)
        for seed in STRANGER_SEEDS:
            rng = np.random.default_rng(seed)
            classes = rng.permutation(np.unique(train.labels))
            alike, new, kept = np.split(classes, [len(classes) // 8, len(classes) // 4])
            examples = train.shuffled(rng).first(shots)
            for label in (None, UNKNOWN, "other"):
                lesson = examples.pick(np.isin(examples.labels, [*kept, *(alike if label else ())]))
                labels = np.where(np.isin(lesson.labels, alike), label or "", lesson.labels)
                answers = taught_model(options, encoder, Labelled(lesson.z, labels)).predict(test.z)
                familiarity = np.array([answer.familiarity for answer in answers])
                good = familiarity[np.isin(test.labels, kept)]
                found = {"good lost by default": np.mean(good < 0.05)}
                for kind, members in (("new kinds", new), ("taught kinds", alike)):
                    theirs = familiarity[np.isin(test.labels, members)]
                    found[f"{kind} caught at 5% lost"] = np.mean(theirs < np.quantile(good, 0.05))
                    found[f"{kind} caught by default"] = np.mean(theirs < 0.05)
                row = figures.setdefault(f"{name}, taught as {label}", {})
                for measure, value in found.items():
                    row.setdefault(measure, []).append(value)
    return figures


def small_models(options):
    """In 20 draws of 8 products with a few photos each, the shares that are called unknown."""
    figures = {}
    for encoder, shots in product(("siglip2", "dinov2"), (2, 4)):
        (train, test), shares = grocery(options, encoder), defaultdict(list)
        for seed in range(20):
            rng = np.random.default_rng(seed)
            classes = rng.choice(np.unique(train.labels), 8, replace=False)
            examples = train.pick(np.isin(train.labels, classes)).shuffled(rng).first(shots)
            model, known = taught_model(options, encoder, examples), np.isin(test.labels, classes)
            queries = {
                "unrelated": unrelated(options, encoder),
                "taught": test.z[known],
                "untaught": test.pick(~known).first(3).z,
            }
            for kind, z in queries.items():
                shares[kind].append(unknown_share(model.predict(z)))
        figures[f"{encoder}, {shots} shots"] = shares
    return figures


def wrong_labels(options):
    """Shares called likely wrong: of correct labels, and of 5% swapped to a random product."""
    figures = {}
    for encoder in ("siglip2", "dinov2"):
        train = labelled(options, encoder, "grocery-train")
        sets = {"correct": train}
        if encoder == "siglip2":
            parts = (train.first(5), labelled(options, encoder, "grocery-catalogue"))
            sets["correct, 5 photos and the catalogue"] = Labelled(
                *map(np.concatenate, zip(*parts, strict=True))
            )
        figures[encoder] = {}
        for name, examples in sets.items():
            totals = taught_model(options, encoder, examples).audit(top=1).totals
            figures[encoder][name] = {k: totals[k] / len(examples.z) for k in ("suspects", "hard")}
        names, y = np.unique(train.labels, return_inverse=True)
        found = figures[encoder]["swaps_found"] = []
        for seed in SWAP_SEEDS:
            swapped, noisy = with_swaps(y, seed)
            model = taught_model(options, encoder, Labelled(train.z, names[noisy]))
            suspects = {one.source for one in model.audit().suspects}
            found.append(np.mean([f"input[{row}]" in suspects for row in swapped]))
    return figures


def with_swaps(y, seed, look_alike=None):
    """The places of 5% of the labels, and all labels once those name another class."""
    rng, count, classes = np.random.default_rng(seed), round(0.05 * len(y)), y.max() + 1
    swapped, noisy = rng.choice(len(y), count, replace=False), y.copy()
    shifted = (y[swapped] + rng.integers(1, classes, count)) % classes
    noisy[swapped] = shifted if look_alike is None else look_alike[y[swapped]]
    return swapped, noisy


def audit(options):
    """The share of swapped labels among as many top suspects."""
    z, labels = labelled(options, "dinov2", "grocery-train")
    names, y = np.unique(labels, return_inverse=True)
    means = np.array([z[y == c].mean(axis=0) for c in range(len(names))])
    look_alike = np.argsort(np.linalg.norm(means[:, None] - means, axis=2), axis=1)[:, 1]
    count, figures = round(0.05 * len(y)), {}
    for kind in ("random", "look-alike"):
        found = {"everken": [], "cleanlab": []}
        for seed in SWAP_SEEDS:
            swapped, noisy = with_swaps(y, seed, None if kind == "random" else look_alike)
            report = taught(z, names[noisy]).audit()
            worst = sorted(report.suspects + report.hard, key=lambda one: -one.margin)[:count]
            suspects = {one.source for one in worst}
            found["everken"].append(np.mean([f"input[{row}]" in suspects for row in swapped]))
            ranked = run_peer(options, "cleanlab_ranking", z=z, y=noisy)
            found["cleanlab"].append(np.isin(swapped, ranked[:count]).mean())
        figures[kind] = {name: {"mean": np.mean(s), "seeds": s} for name, s in found.items()}
    return figures


def export(options):
    import onnxruntime

    train, test = grocery(options, "dinov2")
    model = Classifier(encoder="dinov2")
    model.learn(*train)
    expected = model.predict(test.z, top=len(model.classes))
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(model, path := Path(folder) / "shop.onnx")
        session = onnxruntime.InferenceSession(path)
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    agreed, gaps = [], []
    for item, prediction in zip(read_source(options.data / "grocery/test"), expected, strict=True):
        pixels = to_pixels(decode(item.load(), item.source), 224)
        (probabilities,), (familiarity,) = session.run(None, {"pixels": pixels[None]})
        given = dict(zip(labels, probabilities.tolist(), strict=True))
        agreed.append(max(given, key=given.get) == prediction.label)
        worst = max(abs(given[c.label] - c.probability) for c in prediction.top)
        gaps.append((worst, abs(float(familiarity) - prediction.familiarity)))
    worst = dict(zip(("probability", "familiarity"), np.max(gaps, axis=0), strict=True))
    return {"photos": len(agreed), "agreement": np.mean(agreed), "largest_difference": worst}


if __name__ == "__main__":
    run_parts(
        __doc__, "classifier", calibration, strangers, small_models, wrong_labels, audit, export
    )
