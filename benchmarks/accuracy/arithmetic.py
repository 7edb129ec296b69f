"""What 8 bits cost against float32, in the default model's accuracy and in cosine."""

import io
from dataclasses import replace
from functools import cache
from itertools import islice
from types import SimpleNamespace

import numpy as np
from PIL import Image

from benchmarks.common import CIFAR, FLOWERS, first_of_each_class, run_parts
from benchmarks.labelled import Labelled, contents, description, taught_model
from everken.encoders import identify, open_encoder
from everken.maths.arrays import ranks_in_class

ARITHMETICS = ("float32", "int8")
# Those without a split of their own are 40 classes of 25 photos, asked about all but the taught.
UNSPLIT = {"cifar100-40x25": CIFAR.format("train"), "flowers-40x25": FLOWERS}
PHOTO_SETS = ("grocery", "steel", *UNSPLIT)
DRAWS = {1: 20, 5: 10, 15: 4}
"""By the number of shots. Grocery and steel have only 15 to teach, and so one such draw."""


@cache
def opened(encoder, arithmetic):
    return open_encoder(replace(identify(encoder), fast=arithmetic == "int8"), "cpu")


def encoded(network, examples):
    prepared, rows = (network.prepare(one, "an example") for one in examples), []
    while batch := list(islice(prepared, network.batch)):
        rows.append(network.encode(batch))
    return np.concatenate(rows)


def examples_of(data, encoder, name):
    if name in UNSPLIT:
        items = list(first_of_each_class(data / UNSPLIT[name], 25))
        labels = sorted({item.label for item in items})
        chosen = set(np.random.default_rng(0).choice(labels, 40, replace=False))
        return [(item.load(), item.label) for item in items if item.label in chosen]
    pairs = contents(data, encoder, name)
    if encoder in ("text-large", "multilingual") and name.endswith("train"):  # to save time
        ranks = ranks_in_class([label for _, label in pairs])
        return [pair for pair, rank in zip(pairs, ranks, strict=True) if rank < 20]
    return pairs


def embedded(options, encoder, arithmetic, name):
    path = options.cache / arithmetic / f"{encoder}-{name}.npz"
    if not path.exists():
        examples, labels = zip(*examples_of(options.data, encoder, name), strict=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, embeddings=encoded(opened(encoder, arithmetic), examples), labels=labels)
    with np.load(path) as file:
        return Labelled(file["embeddings"], file["labels"])


def with_names(options, encoder, arithmetic, labels):
    """Options under which `taught_model` finds these names in this arithmetic."""
    path, known = options.cache / arithmetic / f"{encoder}-names.npz", {}
    if (network := opened(encoder, arithmetic)).spec.reads_names:
        if path.exists():
            with np.load(path) as file:
                known = dict(zip(file["labels"], file["embeddings"], strict=True))
        if missing := sorted(set(labels) - set(known)):
            known |= zip(missing, network.describe([*map(description, missing)]), strict=True)
            np.savez(path, labels=list(known), embeddings=list(known.values()))
    return SimpleNamespace(cache=path.parent)


def gaps(found, exact):
    distances = np.square(found.astype(float) - exact).sum(axis=1) / 2
    return {"mean": distances.mean(), "worst": distances.max()}


def compared(options, encoder, name):
    """Per cent right in float32, and the points that 8 bits gain or lose on the same draws."""
    train, test = (
        {one: embedded(options, encoder, one, part) for one in ARITHMETICS}
        for part in ([name] * 2 if name in UNSPLIT else [f"{name}-train", f"{name}-test"])
    )
    labels, rng = train["int8"].labels, np.random.default_rng(0)
    caches = {one: with_names(options, encoder, one, labels) for one in ARITHMETICS}
    figures = {"one minus cosine": gaps(test["int8"].z, test["float32"].z)}
    for shots, draws in DRAWS.items():
        right = []
        for _ in range(draws if ranks_in_class(labels).max() >= shots else 1):
            order = rng.permutation(len(labels))
            is_taught = ranks_in_class(labels[order]) < shots
            asked = order[~is_taught] if name in UNSPLIT else slice(None)
            models = {
                one: taught_model(caches[one], encoder, train[one].pick(order[is_taught]))
                for one in ARITHMETICS
            }
            ways = (("float32", "float32"), ("int8", "int8"), ("float32", "int8"))
            right.append([accuracy(models[one], test[other].pick(asked)) for one, other in ways])
        exact, both, asked_only = np.mean(right, axis=0)
        figures[f"{shots} shots"] = {
            "draws": len(right),
            "float32": exact,
            "int8": both - exact,
            "taught in float32, asked in int8": asked_only - exact,
        }
    return figures


def accuracy(model, queries):
    return 100 * np.mean([one.label for one in model.predict(queries.z, top=1)] == queries.labels)


def int8_siglip2(options):
    return {name: compared(options, "siglip2", name) for name in PHOTO_SETS}


def int8_dinov2(options):
    return {name: compared(options, "dinov2", name) for name in PHOTO_SETS}


def int8_texts(options):
    encoders = ("text", "text-large", "multilingual")
    return {encoder: compared(options, encoder, "banking77") for encoder in encoders}


def int8_odd_inputs(options):
    """One minus the cosine, for inputs unlike those that the ranges were measured on."""
    rng, file = np.random.default_rng(0), io.BytesIO()
    Image.effect_mandelbrot((224, 224), (-2, -1, 1, 1), 50).save(file, "PNG")
    photos = {
        **{colour: Image.new("RGB", (224, 224), colour) for colour in ("black", "white", "red")},
        "noise": Image.fromarray(255 * rng.integers(2, size=(224, 224, 3), dtype=np.uint8)),
        "checks": Image.fromarray(np.uint8(255 * (np.indices((224, 224)).sum(axis=0) % 2))),
        "drawing": file.getvalue(),
    }
    texts = {"a stop": ".", "one letter": "a " * 600, "digits": "0123456789 " * 20, "emoji": "🙂🙃"}
    figures = {}
    for encoder in ("siglip2", "dinov2", "text", "text-large", "multilingual"):
        inputs = texts if opened(encoder, "int8").spec.reads == "text" else photos
        exact, found = (encoded(opened(encoder, one), inputs.values()) for one in ARITHMETICS)
        figures[encoder] = dict(
            zip(inputs, np.square(found - exact).sum(axis=1) / 2.0, strict=True)
        )
    return {name: {key: float(gap) for key, gap in one.items()} for name, one in figures.items()}


if __name__ == "__main__":
    run_parts(__doc__, "speed", int8_siglip2, int8_dinov2, int8_texts, int8_odd_inputs)
