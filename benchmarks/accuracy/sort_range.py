"""How often the range that `sort` gives for its accuracy holds the truth, and how wide it is."""

import csv
from itertools import product

import numpy as np

from benchmarks.accuracy.pile import Pile, long_tailed, suggested
from benchmarks.common import run_parts
from benchmarks.labelled import Labelled, labelled, opened

# The encoder, the set that is taught from, the set that piles are drawn from, and a foreign one.
VALIDATION = (
    ("text", "banking77-train", "banking77-train", "xsid-train"),
    ("dinov2", "grocery-train", "grocery-train", "cifar100-every"),
    ("siglip2", "grocery-train", "grocery-validation", "flowers"),
    ("siglip2", "cifar100-every", "cifar100-every", "steel-train"),
    ("text", "xsid-train", "xsid-train", "banking77-train"),
)
TEST = (
    ("text", "banking77-train", "banking77-test", "xsid-test"),
    ("siglip2", "grocery-train", "grocery-test", "cifar100-test"),
    ("siglip2", "cifar100-every", "cifar100-test", "steel-test"),
    ("siglip2", "steel-train", "steel-test", "grocery-test"),
)
KINDS = ("ordinary", "long-tailed", "a fifth foreign", "a quarter untaught", "all foreign")
LABELLINGS = ("2 suggested a class", "5 a class", "10 a class")
PILE_ITEMS = 800


def examples_of(options, encoder, name):
    if not name.startswith("xsid"):
        return labelled(options, encoder, name)
    if not (path := options.cache / f"text-{name}.npz").exists():
        file = options.data / "xsid" / "en" / f"{name.partition('-')[2]}.csv"
        rows = list(csv.reader(file.read_text(encoding="utf-8").splitlines()))[1:]
        network = opened(encoder)
        z = network.encode([network.prepare(text, name) for text, _ in rows])
        np.savez(path, embeddings=z, labels=[label for _, label in rows])
    return labelled(options, encoder, name)


def joined(*sets):
    return Labelled(*map(np.concatenate, zip(*sets, strict=True)))


def trial(options, sets, kind, labelling, rng):
    """A pile, and the places in it of the taught examples, which come first unless suggested."""
    encoder, *names = sets
    source, items, foreign = (examples_of(options, encoder, n).shuffled(rng) for n in names)
    foreign = foreign._replace(labels=np.full(len(foreign.labels), "foreign"))
    taught = source.first(0 if "suggested" in labelling else int(labelling.split()[0]))
    seen = {row.tobytes() for row in taught.z}
    items = items.pick(np.array([row.tobytes() not in seen for row in items.z]))
    items = items.pick(slice(PILE_ITEMS))
    items = long_tailed(items, rng) if kind == "long-tailed" else items
    classes, with_names = np.unique(items.labels), opened(encoder).spec.reads_names
    if not len(taught.labels):
        taught = items.pick(suggested(Pile(options, encoder, items), [], 2 * len(classes)))
    if kind == "a quarter untaught":
        untaught = rng.choice(classes, len(classes) // 4, replace=False)
        taught = taught.pick(~np.isin(taught.labels, untaught))
    elif kind == "a fifth foreign":
        items = joined(items, foreign.pick(slice(len(items.labels) // 4)))
    elif kind == "all foreign":
        items = foreign.pick(slice(PILE_ITEMS // 2))
    return Pile(options, encoder, joined(taught, items), with_names), len(taught.labels)


def outcomes(options, every, seed):
    rng = np.random.default_rng(seed)
    for sets, kind, labelling in product(every, KINDS, LABELLINGS):
        pile, taught = trial(options, sets, kind, labelling, rng)
        result = pile.sort(list(range(taught)), slice(taught, None))
        right = np.array([item.label for item in result.items]) == pile.truth[taught:]
        yield sets, kind, labelling, result, right


def ranges(options, every, seed):
    found = {kind: [] for kind in KINDS}
    for _, kind, _, result, right in outcomes(options, every, seed):
        filed = np.array([item.group is None for item in result.items])
        low, high = result.accuracy_range
        of_filed = result.filed_accuracy_range
        filed_held = of_filed is None or of_filed[0] <= right[filed].mean() <= of_filed[1]
        error = abs(result.estimated_accuracy - right.mean())
        found[kind].append((low <= right.mean() <= high, filed_held, high - low, error))
    return {
        kind: {
            "piles": len(rows),
            "held": sum(row[0] for row in rows) + 0.0,
            "held among those filed": sum(row[1] for row in rows) + 0.0,
            "median width": 100 * np.median([row[2] for row in rows]),
            "greatest width": 100 * max(row[2] for row in rows),
            "mean error of the estimate": 100 * np.mean([row[3] for row in rows]),
        }
        for kind, rows in found.items()
    }


def range_on_validation(options):
    """For choosing the settings of `everken.pile.confidence`."""
    return ranges(options, VALIDATION, 0)


def range_on_test(options):
    return ranges(options, TEST, 1)


if __name__ == "__main__":
    run_parts(__doc__, "pile", range_on_validation, range_on_test)
