"""The labelled sets behind the accuracy figures, and their class names, each encoded once."""

import csv
import re
import warnings
from functools import cache
from itertools import islice
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from benchmarks.common import CIFAR, FLOWERS, first_of_each_class
from everken import Classifier, encoders
from everken.errors import EverkenWarning
from everken.maths.arrays import ranks_in_class
from everken.sources import read_source

SUBSETS = {"cifar100": CIFAR.format("train"), "flowers": FLOWERS}
SUBSET_CLASSES, SUBSET_PHOTOS = 20, 17
# The first images of every class, and how many.
EVERY_CLASS = {
    "cifar100-every": (CIFAR.format("train"), 20),
    "cifar100-plenty": (CIFAR.format("train"), 100),
    "cifar100-test": (CIFAR.format("test"), 10),
    "flowers-every": (FLOWERS, 40),
}
OMNIGLOT, OMNIGLOT_DRAWINGS = "omniglot/test-00000-of-00001.parquet", 2000
# As strangers, DINOv2 needs only each class's first few.
UNRELATED_PHOTOS = 2


class Labelled(NamedTuple):
    z: np.ndarray
    labels: np.ndarray

    def pick(self, which):
        return Labelled(self.z[which], self.labels[which])

    def first(self, shots):
        return self.pick(ranks_in_class(self.labels) < shots)

    def shuffled(self, rng):
        return self.pick(rng.permutation(len(self.labels)))


@cache
def opened(encoder):
    return encoders.open_encoder(encoders.identify(encoder))


def contents(data, encoder, name):
    """(content, label) pairs of a set such as `grocery-train`."""
    if name in EVERY_CLASS:
        source, photos = EVERY_CLASS[name]
        items = first_of_each_class(data / source, photos)
        return [(item.load(), item.label) for item in items]
    if name == "omniglot":
        items = islice(read_source(data / OMNIGLOT), OMNIGLOT_DRAWINGS)
        return [(item.load(), item.label) for item in items]
    if name in SUBSETS:
        photos = SUBSET_PHOTOS if encoder == "siglip2" else UNRELATED_PHOTOS
        items = list(first_of_each_class(data / SUBSETS[name], photos))
        labels = sorted({item.label for item in items})
        chosen = set(np.random.default_rng(0).choice(labels, SUBSET_CLASSES, replace=False))
        return [(item.load(), item.label) for item in items if item.label in chosen]
    path = data / name.replace("-", "/")
    if path.with_suffix(".csv").exists():
        with path.with_suffix(".csv").open(newline="", encoding="utf-8") as file:
            return [(text, label) for text, label in islice(csv.reader(file), 1, None)]
    return [(item.load(), item.label) for item in read_source(path)]


def labelled(options, encoder, name):
    path = options.cache / f"{encoder}-{name}.npz"
    if not path.exists():
        network, pairs = opened(encoder), contents(options.data, encoder, name)
        prepared, rows = (network.prepare(content, name) for content, _ in pairs), []
        while batch := list(islice(prepared, network.batch)):
            rows.append(network.encode(batch))
        options.cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, embeddings=np.concatenate(rows), labels=[label for _, label in pairs])
    return _stored(path)


def grocery(options, encoder):
    return (labelled(options, encoder, f"grocery-{part}") for part in ("train", "test"))


@cache
def _stored(path):
    with np.load(path) as file:
        return Labelled(file["embeddings"], file["labels"])


def description(label):
    """Flowers' labels begin with a number, which is no part of the name."""
    return re.sub(r"^\d+_", "", label)


def name_embeddings(options, encoder, labels):
    """[C, D] for these labels, or None for an encoder that cannot read them."""
    if not opened(encoder).spec.reads_names:
        return None
    path, known = options.cache / f"{encoder}-names.npz", {}
    if path.exists():
        with np.load(path) as file:
            known = dict(zip(file["labels"], file["embeddings"], strict=True))
    if missing := [label for label in labels if label not in known]:
        described = opened(encoder).describe([description(label) for label in missing])
        known |= zip(missing, described, strict=True)
        np.savez(path, labels=list(known), embeddings=list(known.values()))
    return np.array([known[label] for label in labels], np.float64)


def taught_model(options, encoder, examples, names=True, described=()):
    """A `Classifier` of this encoder, taught stored embeddings of examples and of names."""
    model = Classifier(encoder=encoder, names=names)
    model._embedder.choice.open = lambda spec: SimpleNamespace(
        spec=spec, describe=lambda labels: name_embeddings(options, encoder, labels)
    )
    if len(described):
        model.describe(list(described))
    if len(examples.labels):
        model.learn(*examples)
    return model


# The model cannot know that these vectors are its own encoder's, and says so.
warnings.filterwarnings("ignore", category=EverkenWarning)
