"""Other languages, on xSID: the settings of `multilingual`, and accuracy with no option given.

`settings` reads the training files alone. What it prints goes into `everken/encoders/presets.py`.
"""

import csv
from dataclasses import asdict
from itertools import product

import numpy as np

from benchmarks.accuracy import names
from benchmarks.common import run_parts
from benchmarks.episodes import drawn, episode_of
from benchmarks.labelled import Labelled, opened
from everken import Classifier, Text
from everken.encoders.presets import PRESETS
from everken.heads.pooled.settings import Settings
from everken.maths.metrics import auroc

LANGUAGES, SHOTS, SEEDS = ("en", "de", "zh", "ar"), 5, range(10)
ENCODER = "multilingual"
# Chosen for accuracy on the training files.
HELD = {"name_weight": 2.0}


def texts(options, language, part):
    path = options.data / "xsid" / language / f"{part}.csv"
    with path.open(newline="", encoding="utf-8") as file:
        return [Text(row["text"], row["label"]) for row in csv.DictReader(file)]


def embedded(options, language):
    examples, encoder = texts(options, language, "train"), opened(ENCODER)
    z = encoder.encode([encoder.prepare(one.text, "xsid") for one in examples])
    return Labelled(z, np.array([one.label for one in examples]))


def settings(options):
    """As `names.py` fits them. Twelve classes cannot say how the scale grows with their number, or
    what names tell of strangers, so those settings are taken from `text`."""
    options.cache.mkdir(parents=True, exist_ok=True)
    sets = [embedded(options, language) for language in LANGUAGES]
    classes, episodes, strangers = np.unique(sets[0].labels), [], []
    for seed, (examples, shots) in enumerate(product(sets, (1, 2, 5, 5, 5, 8)), names.SEED):
        taught, queries = drawn(examples, shots, seed)
        episodes.append(episode_of(options, ENCODER, taught, queries, classes))
        if shots >= SHOTS:
            some = np.delete(classes, np.s_[seed % 4 :: 4])
            part = taught.pick(np.isin(taught.labels, some))
            episode = episode_of(options, ENCODER, part, queries, some)
            strangers.append((episode, queries.z, np.isin(queries.labels, some)))

    def stranger_loss(trial):
        found = [(one.scorer(trial)(z).typicality, known) for one, z, known in strangers]
        return -np.mean([auroc(typical[known], typical[~known]) for typical, known in found])

    fitted = asdict(Settings()) | PRESETS["text"].head_settings | HELD
    fitted["agreement"] = np.mean([names.agreement(one) for one in episodes])
    fitted["variance"] = names.usual_variance(episodes)
    tuned = ["ridge", "own_variance_weight"]
    fitted = names.descend(lambda trial: names.log_loss(episodes, trial), fitted, tuned, (1.5,))
    unscaled = fitted | {"scale": 1.0, "shots_power": 0.0}
    best = np.log([names.best_temperature(one, unscaled) for one in episodes])
    shots = np.log([one.statistics.moments.count.mean() for one in episodes])
    slope, intercept = np.polyfit(shots, best, 1)
    fitted |= {"scale": np.exp(intercept), "shots_power": slope}
    fitted = names.fit_empty_classes(episodes[2::6], fitted)
    fitted = names.descend(stranger_loss, fitted, ["lead_weight"], (2.0,))
    usual = asdict(Settings())
    return {name: float(f"{value:.3g}") for name, value in fitted.items() if value != usual[name]}


def accuracy(options):
    """Each class's first five examples, and then five drawn at random with each seed."""
    figures = {}
    for language in LANGUAGES:
        train, test = (texts(options, language, part) for part in ("train", "test"))
        orders = [range(len(train))]
        orders += [np.random.default_rng(seed).permutation(len(train)) for seed in SEEDS]
        scores = []
        for order in orders:
            (model := Classifier()).learn([train[n] for n in order], shots=SHOTS)
            scores.append(100 * model.evaluate(test).accuracy)
        figures[language] = {
            "encoder": model.encoder.name,
            "first": scores[0],
            "mean": np.mean(scores[1:]),
            "deviation": np.std(scores[1:], ddof=1),
        }
    return figures


def across(options):
    """Taught in English, then with a few examples of the language that is asked, too."""
    figures = {}
    for language, added in product(LANGUAGES[1:], (0, 1, SHOTS)):
        test, results = texts(options, language, "test"), []
        for seed in SEEDS[:3]:
            model, rng = Classifier(encoder=ENCODER), np.random.default_rng(seed)
            for taught, shots in (("en", SHOTS), (language, added))[: 1 + bool(added)]:
                train = texts(options, taught, "train")
                model.learn([train[n] for n in rng.permutation(len(train))], shots=shots)
            results.append(model.evaluate(test))
        figures[f"{language}, {added} of its own"] = {
            key: 100 * np.mean([getattr(one, key) for one in results])
            for key in ("accuracy", "rejected")
        }
    return figures


if __name__ == "__main__":
    run_parts(__doc__, "languages", settings, accuracy, across)
