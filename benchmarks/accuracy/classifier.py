"""Test accuracy: with and without names, of every head, and of other methods."""

import warnings

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from benchmarks.accuracy import baselines
from benchmarks.common import mixed_shots, run_parts
from benchmarks.episodes import TASKS, drawn, episode_of, validation_episode
from benchmarks.labelled import grocery, labelled, opened, taught_model
from everken import Classifier
from everken.maths.arrays import ranks_in_class

SEEDS, VALIDATION_SEED = range(5), 100
ALL = 1000
# Each task's encoder, test set and shots. Without a test set, the untaught examples are scored.
DRAWN = {
    "grocery": ("siglip2", "grocery-test", (1, 2, 5, 15)),
    "steel": ("siglip2", "steel-test", (1, 2, 5, 15)),
    "cifar100": ("siglip2", None, (1, 2, 5, 15)),
    "cifar100-every": ("siglip2", "cifar100-test", (1, 5, ALL)),
    "flowers": ("siglip2", None, (1, 2, 5, 15)),
    "banking77": ("text", "banking77-test", (1, 2, 5, 10, 30, ALL)),
}
PLENTY = {
    "cifar100-plenty": ("siglip2", "cifar100-test", (50, ALL)),
    "flowers-every": ("siglip2", None, (1, 5, 15, 28)),
}
MOST_TUNING_SHOTS = 60


def shrinkage_lda(z, labels):
    with warnings.catch_warnings(action="ignore"):  # it remarks on one-example classes
        return LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(z, labels)


def logistic_regression(z, labels):
    """With the strength that does best on every third example of each class, held out."""
    held = ranks_in_class(labels) % 3 == 2
    models = [LogisticRegression(C=strength, max_iter=2000) for strength in (1, 10, 100, 1000)]
    scores = [m.fit(z[~held], labels[~held]).score(z[held], labels[held]) for m in models]
    return models[int(np.argmax(scores))].fit(z, labels)


def heads(options):
    """Every head and scikit-learn, on DINOv2's embeddings taught as plain vectors."""
    (z, labels), test = grocery(options, "dinov2")
    ranks = ranks_in_class(labels)
    cases = {"5 shots": ranks < 5, "15 shots": ranks < 15, "mixed": mixed_shots(labels)}
    figures = {}
    for case, taught in cases.items():
        model, figures[case] = Classifier(), {}
        model.learn(z[taught], labels[taught])
        for head in ("pooled", "gemcl", "gemcl-map", "prototype"):
            model.set_head(head)
            figures[case][head] = model.evaluate(*test).accuracy
        for peer in (shrinkage_lda, logistic_regression):
            figures[case][peer.__name__] = peer(z[taught], labels[taught]).score(*test)
    return figures


def first_photos(options):
    """Grocery test photos, from each product's first training photos."""
    figures = {}
    for encoder, names in (("siglip2", True), ("siglip2", False), ("dinov2", False)):
        train, test = grocery(options, encoder)
        cases = {str(shots): drawn(train, shots, None)[0] for shots in (1, 2, 5, 15, "mixed")}
        if encoder == "siglip2":
            cases["catalogue"] = labelled(options, encoder, "grocery-catalogue")
        classes = np.unique(train.labels) if names else ()
        if names:
            cases["names alone"] = train.first(0)
            cases["5, a quarter by name alone"] = train.first(5).pick(
                ~np.isin(train.first(5).labels, classes[::4])
            )
        figures[encoder + " with names" * names] = {
            case: taught_model(options, encoder, taught, names, classes).evaluate(*test).accuracy
            for case, taught in cases.items()
        }
    return figures


def banking77(options):
    figures = {}
    for encoder in ("text", "text-large"):
        train, test = (labelled(options, encoder, f"banking77-{p}") for p in ("train", "test"))
        for shots in (1, 5, 10, ALL):
            seeds = SEEDS[:1] if shots == ALL else SEEDS
            models = (taught_model(options, encoder, drawn(train, shots, n)[0]) for n in seeds)
            results = [model.evaluate(*test) for model in models]
            figures[f"{encoder}, {shots}"] = {
                "mean": np.mean([result.accuracy for result in results]),
                "draws": [result.accuracy for result in results],
                "calibration_error": np.mean([result.calibration_error for result in results]),
            }
    return figures


def draws(options, tasks=DRAWN):
    """Means over seeded draws: names against photos, and other methods on the same embeddings."""
    figures = {}
    for task, (encoder, test, all_shots) in tasks.items():
        settings = opened(encoder).spec.head_settings
        examples = labelled(options, encoder, TASKS[task][0])
        classes, available = np.unique(examples.labels, return_counts=True)
        for shots in all_shots:
            validation = validation_episode(options, encoder, task, shots, VALIDATION_SEED)
            if not len(validation.truth):  # every example is taught, so tune with fewer
                fewer = min(available.max() * 2 // 3, MOST_TUNING_SHOTS)
                validation = validation_episode(options, encoder, task, fewer, VALIDATION_SEED)
            tuned, rows = {name: baselines.tuned(name, validation) for name in baselines.GRIDS}, []
            for seed in SEEDS if shots < available.max() else SEEDS[:1]:
                taught, rest = drawn(examples, shots, seed)
                queries = labelled(options, encoder, test) if test else rest
                one = episode_of(options, encoder, taught, queries, classes)
                scores = {
                    "names alone": one.queries @ one.statistics.names.T,
                    "examples alone": one.with_names(None).default_scores(settings),
                    "both": one.default_scores(settings),
                    "shuffled names": one.shuffled_names(seed).default_scores(settings),
                } | {name: method(one) for name, method in tuned.items()}
                rows.append({k: np.mean(v.argmax(axis=1) == one.truth) for k, v in scores.items()})
            figures[f"{task}, {shots}"] = {k: np.mean([row[k] for row in rows]) for k in rows[0]}
    return figures


def plenty(options):
    """The same with more photos, which takes 14,000 to be encoded."""
    return draws(options, PLENTY)


if __name__ == "__main__":
    run_parts(__doc__, "classifier", first_photos, banking77, draws, plenty, heads)
