"""What wrong labels do to probabilities, and how well the audit finds them, over seeded draws."""

from collections import Counter

import numpy as np

from benchmarks.common import run_parts
from benchmarks.labelled import Labelled, labelled, taught_model
from everken import Classifier, EverkenError
from everken.maths.arrays import ranks_in_class
from everken.maths.metrics import calibration_error

DRAWS, WRONG_SHARE = 20, 0.1
AUDIT_SEEDS = range(100, 100 + DRAWS)
# The encoder, what is taught, what is asked, and whether the model knows its encoder.
REAL = {
    "grocery, siglip2": ("siglip2", "grocery-train", "grocery-test", True),
    "grocery, dinov2": ("dinov2", "grocery-train", "grocery-test", True),
    "grocery, dinov2 as plain vectors": ("dinov2", "grocery-train", "grocery-test", False),
    "cifar100, siglip2": ("siglip2", "cifar100-every", "cifar100-test", True),
    "cifar100, dinov2": ("dinov2", "cifar100-every", "cifar100-test", True),
    "banking77, text": ("text", "banking77-train", "banking77-test", True),
}
# The standard deviation of the centres of Gaussian classes, whose own is 1, in 64 features.
SYNTHETIC = {"synthetic, far apart": 2.0, "synthetic, overlapping": 0.5}
SYNTHETIC_QUERIES = 500


def drawn(pool, classes, shots, rng):
    """`shots` examples each of so many classes, or of all if there are fewer."""
    chosen = rng.permutation(np.unique(pool.labels))[:classes]
    return pool.pick(np.isin(pool.labels, chosen)).shuffled(rng).first(shots)


def episode(options, name, classes, shots, rng):
    """Examples to teach, queries of their classes, and the encoder, or None for plain vectors."""
    if name in SYNTHETIC:
        centres = SYNTHETIC[name] * rng.normal(size=(classes, 64))
        ys = (np.arange(count) % classes for count in (classes * shots, SYNTHETIC_QUERIES))
        sets = [Labelled(centres[y] + rng.normal(size=(len(y), 64)), y.astype(str)) for y in ys]
        return *sets, None
    encoder, taught, asked, known = REAL[name]
    examples = drawn(labelled(options, encoder, taught), classes, shots, rng)
    queries = labelled(options, encoder, asked)
    queries = queries.pick(np.isin(queries.labels, examples.labels))
    return examples, queries, encoder if known else None


def model_of(options, encoder, examples):
    if encoder:
        return taught_model(options, encoder, examples)
    model = Classifier()
    model.learn(*examples)
    return model


def mislabelled(examples, rng):
    """With a tenth of the labels, to the nearest whole number, naming another class at random."""
    names, y = np.unique(examples.labels, return_inverse=True)
    wrong = rng.choice(len(y), round(WRONG_SHARE * len(y)), replace=False)
    y[wrong] = (y[wrong] + rng.integers(1, len(names), len(wrong))) % len(names)
    return Labelled(examples.z, names[y])


def outcomes(model, queries):
    """For each query: the probability, and whether it is right, unknown, and in its 90% set."""
    try:
        answers = model.predict(queries.z, top=1, coverage=0.9)
    except EverkenError:  # too few examples could be held out to promise a coverage
        answers = model.predict(queries.z, top=1)
    rows = [
        (p.probability, p.label == label, p.unknown, p.prediction_set and label in p.prediction_set)
        for p, label in zip(answers, queries.labels, strict=True)
    ]
    return np.array(rows, float)


def summary(draws):
    """One draw may have only 30 queries, whose chance errors alone look like miscalibration."""
    together, each = np.concatenate(draws), [calibration_error(*one.T[:2]) for one in draws]
    _, accuracy, unknown, coverage = np.nanmean(together, axis=0)
    return {
        "calibration_error": calibration_error(*together.T[:2]),
        "mean_of_draws": np.mean(each),
        "worst_draw": max(each),
        "accuracy": accuracy,
        "unknown": unknown,
        "coverage": coverage,
    }


def noisy_calibration(options):
    figures = {}
    for name in (*SYNTHETIC, *REAL):
        for shots in (5, 15):
            for classes in (3, 5, 12, 30, 100):
                draws = {"clean": [], "noisy": []}
                for seed in range(DRAWS):
                    rng = np.random.default_rng([seed, classes, shots])
                    examples, queries, encoder = episode(options, name, classes, shots, rng)
                    for kind, taught in (
                        ("clean", examples),
                        ("noisy", mislabelled(examples, rng)),
                    ):
                        draws[kind].append(outcomes(model_of(options, encoder, taught), queries))
                row = f"{name}, {shots} shots, {len(set(examples.labels))} classes"
                figures[row] = {kind: summary(some) for kind, some in draws.items()}
    return figures


def swapped(examples, rng):
    """With one swap for every five classes, or at least one: two photos exchange their labels."""
    labels, names = examples.labels.copy(), rng.permutation(np.unique(examples.labels))
    for pair in names[: 2 * max(len(names) // 5, 1)].reshape(-1, 2):
        labels[[np.argmax(examples.labels == name) for name in pair]] = pair[::-1]
    return Labelled(examples.z, labels)


def with_twin(examples):
    """From ten photos a class: five of each, and one class under two names in place of the last."""
    names, later = np.unique(examples.labels), ranks_in_class(examples.labels) >= 5
    twins = examples.labels[0], f"{examples.labels[0]} 2"
    left_out = names[names != twins[0]][-1]
    kept = (examples.labels == twins[0]) | ~(later | (examples.labels == left_out))
    return Labelled(examples.z, np.where(later, twins[1], examples.labels)).pick(kept), twins


def joins(found):
    return [(pair.first, pair.second) for pair in found.confused if pair.action.verb == "rename"]


def audited(options, encoder, pool, classes):
    shares, joined = [], Counter()
    for seed in AUDIT_SEEDS:
        rng = np.random.default_rng([seed, classes])
        examples = drawn(pool, classes, 10, rng)
        clean, (doubled, twins) = examples.first(5), with_twin(examples)
        noisy = swapped(clean, rng)
        of_clean, of_noisy, of_doubled = (
            taught_model(options, encoder, taught).audit() for taught in (clean, noisy, doubled)
        )
        suspects = {one.source for one in of_noisy.suspects}
        called = np.array([f"input[{row}]" in suspects for row in range(len(noisy.z))])
        wrong = noisy.labels != clean.labels
        shares.append(
            {
                "swaps_called_likely_wrong": called[wrong].mean(),
                "false_alarms_beside_swaps": called[~wrong].mean(),
                "false_alarms": len(of_clean.suspects) / len(clean.z),
                "twins_confused": twins in [(c.first, c.second) for c in of_doubled.confused],
                "twins_offered_to_join": twins in joins(of_doubled),
            }
        )
        joined.update(" + ".join(pair) for pair in joins(of_clean) + joins(of_noisy))
    means = {key: np.mean([one[key] for one in shares]) for key in shares[0]}
    return means | {"different_classes_offered_to_join": dict(joined.most_common())}


def swaps(options):
    """On the test photos, since the audit's thresholds were chosen on the training photos."""
    figures = {}
    for name in ("grocery", "cifar100"):
        for encoder in ("siglip2", "dinov2"):
            pool = labelled(options, encoder, f"{name}-test")
            for classes in (2, 3, 4, 5, 12, 30, len(set(pool.labels))):
                row = f"{name}, {encoder}, {classes} classes"
                figures[row] = audited(options, encoder, pool, classes)
    return figures


if __name__ == "__main__":
    run_parts(__doc__, "classifier", noisy_calibration, swaps)
