"""Whether a required precision holds on test items, and how many answers it costs.

A draw shuffles the classes. With strangers, an eighth of them are taught as none of these, and
another eighth appear only in the traffic. The best threshold in hindsight knows the test labels,
takes the probability or the certainty, whichever answers more, and may answer unknown items too.
"""

from copy import copy
from itertools import product

import numpy as np

from benchmarks.common import run_parts
from benchmarks.labelled import Labelled, labelled, taught_model
from everken import UNKNOWN
from everken.classifier import parts_of
from everken.inference.decide import certainty, judged, rule_of
from everken.inference.threshold import cuts
from everken.store.rows import Rows

PRECISIONS = (0.9, 0.95, 0.98)
DRAWS = 20
TOLERANCE = 0.01


def draw(options, encoder, name, shots, strangers, rng):
    """A model, and traffic in random order."""
    train, test = (labelled(options, encoder, f"{name}-{part}") for part in ("train", "test"))
    train, test = train.shuffled(rng).first(shots), test.shuffled(rng)
    if strangers:
        classes = rng.permutation(np.unique(train.labels))
        taught, later = np.split(classes[: len(classes) // 8 * 2], 2)
        train = train.pick(~np.isin(train.labels, later))
        test = test.pick(~np.isin(test.labels, taught))
        train = Labelled(train.z, np.where(np.isin(train.labels, taught), UNKNOWN, train.labels))
    return taught_model(options, encoder, train), test


def rows_of(examples):
    blank = [""] * len(examples.labels)
    return Rows(blank, examples.labels.tolist(), blank, examples.z)


def outcome(fitted, precision, sample, found, right):
    """The share answered, the precision, and the share that hindsight would answer."""
    (required := copy(fitted)).requirement = precision, rows_of(sample)
    answered, best = rule_of(required).answers(found.probability, found.familiarity), 0
    for scores in (found.probability, certainty(found.probability, found.familiarity)):
        _, counts, hits = cuts(scores, right)
        best = max(best, counts[hits / counts >= precision].max(initial=0))
    return answered.mean(), right[answered].mean() if answered.any() else np.nan, best / len(right)


def summary(outcomes, precision):
    answered, reached, best = np.array(outcomes).T
    silent = np.isnan(reached)
    return {
        "draws": len(outcomes),
        "kept": int(np.sum(reached >= precision - TOLERANCE)),
        "answered nothing": int(silent.sum()),
        "mean precision": None if silent.all() else 100 * np.nanmean(reached),
        "answered": 100 * answered.mean(),
        "share of hindsight": 100 * answered.mean() / best.mean(),
    }


def study(options, encoder, name, shots):
    """Held-out examples are checked on all the traffic, and half of it as `--on` on the rest."""
    found = {}
    for strangers, seed in product((False, True), range(DRAWS)):
        model, test = draw(options, encoder, name, shots, strangers, np.random.default_rng(seed))
        fitted = parts_of(model)[0].fitted()
        for evidence, size in (("held out", 0), ("--on", len(test.labels) // 2)):
            sample, rest = test.pick(slice(size)), rows_of(test.pick(slice(size, None)))
            answers = judged(fitted, rest)
            right = answers.best == fitted.numbers(rest.labels)
            for precision in PRECISIONS:
                key = f"{'with' if strangers else 'no'} strangers, {evidence}", precision
                found.setdefault(key, []).append(outcome(fitted, precision, sample, answers, right))
    return {f"{key}, {p:.0%}": summary(rows, p) for (key, p), rows in found.items()}


def banking77(options):
    """30 texts a class."""
    return study(options, "text", "banking77", 30)


def grocery(options):
    """15 photos a class."""
    return study(options, "siglip2", "grocery", 15)


if __name__ == "__main__":
    run_parts(__doc__, "precision", banking77, grocery)
