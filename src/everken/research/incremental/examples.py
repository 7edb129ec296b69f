"""Labelled examples from any source, and their division within each class."""

import random
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from everken.errors import EverkenError, warn
from everken.research.data.datasets import locate
from everken.sources.items import Part, Vectors, labels_of
from everken.sources.labels import clean_label
from everken.sources.layouts import find_splits
from everken.sources.log import Log
from everken.sources.reading import Reading
from everken.sources.splits import WHOLE, in_usual_order, split_named

Classes = dict[str, list[Part]]
"""Each class's examples, in a random order that is the same in every run."""


TOY = "toy"


def load_splits(name: str, data: Path | None) -> dict[str, Classes]:
    """A benchmark by name, or a path from `data`, where `.` is `data` itself."""
    if name == TOY:
        return {WHOLE: _by_label([_toy_vectors()])}
    source = data and data / name
    return read_splits(source if source and source.is_file() else locate(name, data))


def _toy_vectors(classes: int = 30, examples: int = 30, dim: int = 16) -> Vectors:
    rng, y = np.random.default_rng(0), np.arange(classes).repeat(examples)
    values = rng.normal(size=(classes, dim))[y] + 0.7 * rng.normal(size=(len(y), dim))
    return Vectors(TOY, values.astype(np.float32), [f"class {number}" for number in y])


def read_splits(source: Path) -> dict[str, Classes]:
    """By split, whatever `everken learn` can read, or a folder with an .npz file for each split.

    Nothing is decoded yet.
    """
    log, reading = Log(warn), Reading("learn")
    files = {split_named(file.stem): file for file in sorted(source.glob("*.npz"))}
    splits = {name: find_splits(file, reading, log)[WHOLE] for name, file in files.items() if name}
    splits = in_usual_order(splits or find_splits(source, reading, log))
    return {name: _by_label(read(log)) for name, read in splits.items()}


def _by_label(parts: Iterable[Part]) -> Classes:
    classes: Classes = {}
    for example in _singly(parts):
        (label,), source = labels_of(example), example.source or "input"
        if label is None:
            raise EverkenError(f"{source} has no class: put each class in its own folder")
        classes.setdefault(clean_label(label, source), []).append(example)
    return {label: _shuffled(examples, label) for label, examples in classes.items()}


def _shuffled(examples: list[Part], label: str) -> list[Part]:
    """Files are often sorted by name or date, so a class's first ones are no fair sample."""
    stream = random.Random(label)  # Only its `random()` is the same in every version of Python.
    return sorted(examples, key=lambda _: stream.random())


def _singly(parts: Iterable[Part]) -> Iterator[Part]:
    for part in parts:
        if isinstance(part, Vectors):
            yield from (part.pick([row]) for row in range(len(part.values)))
        else:
            yield part


def pooled(splits: Iterable[Classes]) -> Classes:
    classes: Classes = {}
    for split in splits:
        for label, examples in split.items():
            classes.setdefault(label, []).extend(examples)
    return classes


def divide(splits: Mapping[str, Classes], validation: int, test: int) -> dict[str, Classes]:
    """Training examples, and at most so many of each class for validation and for the test.

    A source's own splits are kept if they share their classes. A split that it lacks is the end
    of each class's training examples: at most a third for the test, and a fifth for validation.
    """
    train = splits.get("train", {})
    own = {name: splits[name] for name in ("validation", "test") if name in splits}
    if not all(split.keys() & train.keys() for split in own.values()) or not own:
        train, own = pooled(splits.values()), {}
    for name, split in own.items():
        if strangers := sorted(split.keys() - train.keys()):
            raise EverkenError(f"the {name} split's class {strangers[0]!r} has no training example")
    if "test" not in own:
        train, own["test"] = _hold_out(train, test, share=3)
    if "validation" not in own:
        train, own["validation"] = _hold_out(train, validation, share=5)
    return {
        "train": train,
        "validation": first(own["validation"], validation),
        "test": first(own["test"], test),
    }


def _hold_out(classes: Classes, most: int, share: int) -> tuple[Classes, Classes]:
    sizes = {label: len(examples) for label, examples in classes.items()}
    kept = {label: size - min(most, size // share) for label, size in sizes.items()}
    return (
        {label: examples[: kept[label]] for label, examples in classes.items()},
        {label: examples[kept[label] :] for label, examples in classes.items()},
    )


def first(classes: Classes, count: int) -> Classes:
    """Each class's first `count` examples, or all for 0."""
    return {label: examples[: count or None] for label, examples in classes.items()}
