"""What the figures for tuning share: splits of originals, and runs that are made only once."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.common import CIFAR, FLOWERS, first_of_each_class
from everken import Classifier, EverkenError, Text
from everken.files import replacing
from everken.maths.arrays import ranks_in_class
from everken.tune import clock

# So long that the method's own number of steps ends the training, however busy the machine is.
UNHURRIED_MINUTES = 1440
# Each set's examples and test examples. Flowers has no test split, so untaught photos serve.
SOURCES = {
    "grocery": ("grocery/train", "grocery/test"),
    "steel": ("steel/train", "steel/test"),
    "flowers": (FLOWERS, None),
    "cifar100": (CIFAR.format("train"), CIFAR.format("test")),
    "banking77": ("banking77/train.csv", "banking77/test.csv"),
}
# Of each class, in the two large sets of photos.
READ, TESTED = 40, 20


class Split(NamedTuple):
    taught: list
    test: list

    @property
    def labels(self):
        return sorted({item.label for item in self.taught})

    def apart(self, count):
        """The examples of all but `count` classes, and those of these, drawn with seed 0."""
        later = set(np.random.default_rng(0).choice(self.labels, count, replace=False))
        return ([i for i in self.taught if (i.label in later) == side] for side in (False, True))


@cache
def items(source, each=None):
    if source.suffix != ".csv":
        return list(first_of_each_class(source, each))
    with source.open(newline="", encoding="utf-8") as file:
        return [Text(row["text"], row["category"]) for row in csv.DictReader(file)]


def split(options, name, shots=None):
    """`shots` of each class, drawn with seed 0, or all."""
    (train, test), is_large = SOURCES[name], name in ("flowers", "cifar100")
    pool = items(options.data / train, READ if is_large else None)
    pool = [pool[place] for place in np.random.default_rng(0).permutation(len(pool))]
    ranks = ranks_in_class([item.label for item in pool])
    taught = [item for item, rank in zip(pool, ranks, strict=True) if rank < (shots or len(pool))]
    if test is None:
        return Split(taught, [i for i, r in zip(pool, ranks, strict=True) if r >= READ - TESTED])
    return Split(taught, items(options.data / test, TESTED if is_large else None))


def once(options, name, measure):
    """What `measure` gave, now or in an earlier run. So a benchmark that is stopped goes on."""
    path = options.cache / "tuning" / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        figures = json.dumps(measure())
        with replacing(path) as file:
            file.write(figures.encode())
    return json.loads(path.read_text())


def cpu_seconds():
    """Of this process and of its children that have ended."""
    return sum(os.times()[:4])


def accuracy(model, queries):
    guesses = [one.label for one in model.predict(queries)]
    return np.mean([guess == item.label for guess, item in zip(guesses, queries, strict=True)])


def scored(model, queries):
    """A model that was flattered by its training examples would be too sure, and reject more."""
    result = model.evaluate(queries)
    return {key: getattr(result, key) for key in ("accuracy", "calibration_error", "rejected")}


def taught_model(path, encoder, examples):
    model = Classifier(path, encoder=encoder)
    model.learn(examples)
    return model


def tune_by_command(model):
    start = cpu_seconds()
    words = ["tune", model.path, "--minutes", str(UNHURRIED_MINUTES), "--format", "json"]
    done = json.loads(subprocess.check_output([sys.executable, "-m", "everken", *words]))
    del done["change"]
    return {"check": done, "core_minutes": (cpu_seconds() - start) / 60}


def tuned(options, encoder, name, shots):
    """Test figures before and after `everken tune`."""

    def measure():
        examples = split(options, name, shots)
        with tempfile.TemporaryDirectory() as folder:
            model = taught_model(Path(folder) / "model.ken", encoder, examples.taught)
            before, size = scored(model, examples.test), model.path.stat().st_size
            run = tune_by_command(model)
            growth = (model.path.stat().st_size - size) / 2**20
            after = scored(model, examples.test)
        return {"before": before, "after": after, "megabytes_added": growth, **run}

    return once(options, f"{Path(encoder).name}-{name}-{shots or 'all'}", measure)


def within(encoder, examples, seconds):
    """Teach and tune in so many processor seconds, or only teach where they are too few."""
    processor = SimpleNamespace(monotonic=time.process_time)
    with patch.dict(os.environ, EVERKEN_CACHE_MB="0"), patch.object(clock, "time", processor):
        start, kept = cpu_seconds(), False
        model = taught_model(None, encoder, examples.taught)
        try:
            kept = model.tune(minutes=(seconds - (cpu_seconds() - start)) / 60).kept
        except EverkenError as error:
            if "minutes" not in str(error):
                raise
        spent = cpu_seconds() - start
    return {"accuracy": accuracy(model, examples.test), "cpu_seconds": spent, "tuned": kept}


def with_later_classes(options, encoder, name, shots, count):
    """Tune without `count` classes, then teach them, beside a model that was never tuned."""

    def measure():
        examples = split(options, name, shots)
        first, later = examples.apart(count)
        labels = sorted({item.label for item in later})
        theirs, figures = [item for item in examples.test if item.label in labels], {}
        with tempfile.TemporaryDirectory() as folder:
            model = taught_model(Path(folder) / "model.ken", encoder, first)
            model.save(copy := Path(folder) / "untuned.ken")
            figures["tuning"] = tune_by_command(model)
            for side, one in {"untuned": Classifier(copy), "tuned": model}.items():
                one.describe(labels)
                by_name = accuracy(one, theirs)
                with patch.dict(os.environ, EVERKEN_CACHE_MB="0"):
                    start = cpu_seconds()
                    one.learn(later)
                    one.predict(later[0])  # fitting and calibration wait for the first query
                    seconds = cpu_seconds() - start
                figures[side] = {
                    "later_classes_by_name": by_name,
                    "later_classes": accuracy(one, theirs),
                    "all_classes": accuracy(one, examples.test),
                    "cpu_seconds_to_teach": seconds,
                }
        return figures

    return once(options, f"{Path(encoder).name}-{name}-{shots}-{count}-later", measure)
