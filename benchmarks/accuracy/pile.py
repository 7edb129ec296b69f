"""What `suggest` and `sort` achieve on piles whose true labels play the person who answers."""

import hashlib
import json
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

from benchmarks.common import ROOT, results, run_parts
from benchmarks.labelled import labelled, name_embeddings, opened
from everken.heads.base import find_head
from everken.inference.fitted import FittedModel
from everken.maths.arrays import ranks_in_class, unit_rows
from everken.maths.moments import statistics_of
from everken.pile import confidence as weighing
from everken.pile import sort as sorting
from everken.pile import suggest as suggesting
from everken.pile.sample import PileSample
from everken.store.rows import Rows

SETS = {"grocery": "siglip2", "steel": "siglip2", "cifar100": "siglip2", "banking77": "text"}
PILES = ("balanced", "long-tailed", "five a class")
SEEDS = (0, 1)
BANKING_PILE, CIFAR_PILE_PER_CLASS, TAIL_RATIO = 1500, 12, 10


class Pile:
    """A labelled set as an unlabelled pile. `asked` lists the positions whose label is known."""

    def __init__(self, options, encoder, examples, names=False):
        self.options, self.encoder, self.names = options, encoder, names
        self.z, self.truth = examples
        self.classes = len(set(self.truth))
        digests = [hashlib.sha256(row).digest() for row in self.z]
        self.rows = Rows(digests, [""] * len(digests), [""] * len(digests), self.z)

    def taught(self, asked):
        return self.rows.pick(asked)._replace(labels=self.truth[asked].tolist())

    def fitted(self, asked):
        """The model that `learn` would make of those examples."""
        if not asked:
            return None
        asked = sorted(asked, key=self.rows.digests.__getitem__)
        labels, y = np.unique(self.truth[asked], return_inverse=True)
        statistics = statistics_of(self.z[asked], y, len(labels), scatter=True)
        if self.names:
            names = name_embeddings(self.options, self.encoder, labels)
            statistics = replace(statistics, names=names)
        sample, spec = (self.z[asked], y), opened(self.encoder).spec
        return FittedModel(labels.tolist(), statistics, sample, find_head("pooled"), spec)

    def accuracy(self, asked, test):
        fitted = self.fitted(asked)
        winners = fitted.scorer(test.z.astype(np.float64)).scores.argmax(axis=1)
        return 100 * np.mean(np.array(fitted.labels)[winners] == test.labels)

    def sort(self, asked, items=slice(None)):
        return sorting.sort(self.fitted(asked), self.taught(asked), self.rows.pick(items))

    def first(self, shots):
        return np.flatnonzero(ranks_in_class(self.truth) < shots).tolist()


def suggested(pile, asked, count, rng=None):
    sample = PileSample(pile.taught(asked), pile.rows)
    return sample.untaught[suggesting.choose(pile.fitted(asked), sample, pile.rows, count)].tolist()


def at_random(pile, asked, count, rng):
    return rng.choice(np.setdiff1d(range(len(pile.z)), asked), count, replace=False).tolist()


def smallest_margin(pile, asked, count, rng):
    if len(set(pile.truth[asked])) < 2:
        return at_random(pile, asked, count, rng)
    ranked = np.sort(pile.fitted(asked).scorer(pile.z.astype(np.float64)).scores, axis=1)
    margin = ranked[:, -1] - ranked[:, -2]
    margin[asked] = np.inf
    return np.argsort(margin)[:count].tolist()


def k_means(pile, asked, count, rng):
    """The most central item of each of the largest clusters that hold no example."""
    points = unit_rows(pile.z - pile.z.mean(axis=0))
    found = KMeans(len(asked) + count, random_state=rng.integers(2**31)).fit(points)
    sizes, distances = np.bincount(found.labels_), found.transform(points)
    sizes[found.labels_[asked]] = 0
    distances[found.labels_[:, None] != np.arange(len(sizes))] = np.inf
    return distances[:, np.argsort(-sizes)[:count]].argmin(axis=0).tolist()


METHODS = {"suggest": suggested, "k-means": k_means, "margin": smallest_margin, "random": at_random}


def ask(method, pile, start, budgets, rng):
    """What is known at each budget. A round asks for a third as many labels as there are classes.

    k-means is told each budget in advance and asks once, so that its picks fit together.
    """
    if method is k_means:
        return [start + k_means(pile, start, budget, rng) for budget in budgets]
    asked = list(start)
    while (left := len(start) + budgets[-1] - len(asked)) > 0:
        asked += method(pile, asked, min(left, -(-pile.classes // 3)), rng)
    return [asked[: len(start) + budget] for budget in budgets]


def pile_and_test(options, name, rng):
    if name == "cifar100":
        examples = labelled(options, SETS[name], name).shuffled(rng)
        in_pile = ranks_in_class(examples.labels) < CIFAR_PILE_PER_CLASS
        return examples.pick(in_pile), examples.pick(~in_pile)
    train, test = (labelled(options, SETS[name], f"{name}-{part}") for part in ("train", "test"))
    return train.shuffled(rng).pick(slice(BANKING_PILE)), test


def long_tailed(examples, rng):
    """Class sizes fall geometrically, in a random order, from the median to a tenth of it."""
    labels, sizes = np.unique(examples.labels, return_counts=True)
    kept = np.round(np.median(sizes) * np.geomspace(1, 1 / TAIL_RATIO, len(labels)))
    limit = rng.permutation(kept)[np.searchsorted(labels, examples.labels)]
    return examples.pick(ranks_in_class(examples.labels) < limit)


def trial(options, name, kind, seed, method):
    """The pile, its test set, the budgets and what the method knows at each."""
    rng = np.random.default_rng(seed)
    examples, test = pile_and_test(options, name, rng)
    examples = long_tailed(examples, rng) if kind == "long-tailed" else examples
    pile = Pile(options, SETS[name], examples)
    start, unit = (pile.first(5), -(-pile.classes // 3)) if kind == PILES[2] else ([], pile.classes)
    budgets = [unit, 2 * unit, 3 * unit]
    return pile, test, budgets, ask(METHODS[method], pile, start, budgets, rng)


def selection(options):
    """Test accuracy by way of choosing labels, at three budgets."""
    figures = {name: {kind: {} for kind in PILES} for name in SETS}
    for name, kind, method in ((n, k, m) for n in SETS for k in PILES for m in METHODS):
        runs = [trial(options, name, kind, seed, method) for seed in SEEDS]
        scores = [[pile.accuracy(one, test) for one in known] for pile, test, _, known in runs]
        figures[name][kind] |= {"labels": runs[0][2], method: np.mean(scores, axis=0).tolist()}
    return {"seeds": SEEDS, "sets": figures}


def sorting_figures(pile, asked):
    result, fitted = pile.sort(asked), pile.fitted(asked)
    right = np.array([item.label for item in result.items]) == pile.truth
    filed = np.array([item.group is None for item in result.items])
    alone = np.array(fitted.labels)[fitted.judge(pile.z)[0].argmax(axis=1)] == pile.truth
    return {
        "labels": len(asked),
        "classes found": len(fitted.labels),
        "right": 100 * right.mean(),
        "estimate": 100 * result.estimated_accuracy,
        "right by predict": 100 * alone.mean(),
        "filed": 100 * filed.mean(),
        "filed right": 100 * right[filed].mean(),
        "filed estimate": 100 * result.estimated_filed_accuracy,
        "new groups": len(result.new_groups),
    }


def estimates(options):
    """`sort` beside its own estimate, at the middle budget of the first seed's suggestions."""
    figures = {name: {} for name in SETS}
    for name, kind in ((name, kind) for name in SETS for kind in PILES):
        pile, _, _, known = trial(options, name, kind, SEEDS[0], "suggest")
        figures[name][kind] = sorting_figures(pile, known[1])
    return figures


def grocery(options):
    """Grocery's training photos as the pile, in rounds of 27, with and without class names."""
    train, test = (labelled(options, "siglip2", f"grocery-{part}") for part in ("train", "test"))
    figures = {}
    for names in (True, False):
        pile = Pile(options, "siglip2", train, names)
        figures["with names" if names else "without names"] = [
            sorting_figures(pile, asked) | {"test": pile.accuracy(asked, test)}
            for asked in ask(suggested, pile, [], [81, 162, 243], None)
        ]
    return figures


def groups(options):
    """Each quarter of grocery's products in turn is left untaught."""
    pile = Pile(options, "siglip2", labelled(options, "siglip2", "grocery-train"), names=True)
    figures = {}
    for shots, quarter in ((shots, quarter) for shots in (2, 5) for quarter in range(4)):
        untaught = set(np.unique(pile.truth)[quarter::4])
        result = pile.sort([n for n in pile.first(shots) if pile.truth[n] not in untaught])
        members = [pile.truth[[one.index for one in items]] for items in result.new_groups.values()]
        main = [(*Counter(labels).most_common(1)[0], len(labels)) for labels in members]
        pure = {label for label, count, size in main if count >= 0.8 * size}
        figures.setdefault(f"{shots} a class", []).append(
            {
                "untaught": len(untaught),
                "with a pure group": len(pure & untaught),
                "groups": len(main),
                "groups of taught products": sum(label not in untaught for label, _, _ in main),
                "right": 100 * np.mean([item.label for item in result.items] == pile.truth),
                "estimate": 100 * result.estimated_accuracy,
            }
        )
    return figures


def confidence(options):
    """The weights of `everken.pile.confidence`, from piles of several sizes and labellings."""
    rng, evidence, right, weights = np.random.default_rng(100), [], [], []
    for encoder, name, classes, per_class in (
        ("dinov2", "grocery-train", 81, 12),
        ("dinov2", "grocery-train", 15, 15),
        ("siglip2", "grocery-validation", 60, 10),
        ("text", "banking77-train", 77, 12),
        ("text", "banking77-train", 10, 80),
        ("text", "banking77-train", 3, 40),
    ):
        examples = labelled(options, encoder, name).shuffled(rng).first(per_class)
        chosen = rng.choice(np.unique(examples.labels), classes, replace=False)
        names = opened(encoder).spec.reads_names
        pile = Pile(options, encoder, examples.pick(np.isin(examples.labels, chosen)), names)
        best = suggested(pile, [], 3 * classes)
        for asked in (best[:classes], best[: 2 * classes], best, *map(pile.first, (1, 2, 5))):
            fitted, sample = pile.fitted(asked), PileSample(pile.taught(asked), pile.rows)
            ((votes, _),) = sorting.votes_of(fitted, sample, pile.rows)
            truth = fitted.numbers(pile.truth[sample.untaught])
            taught = truth >= 0
            evidence.append(weighing.evidence(votes)[taught])
            right.append((votes.winner == truth)[taught])
            weights.append(np.full(taught.sum(), 200 / max(taught.sum(), 200)))
    regression = LogisticRegression(fit_intercept=False, max_iter=1000)
    regression.fit(*map(np.concatenate, (evidence, right, weights)))
    return dict(zip(weighing.WEIGHTS, regression.coef_[0], strict=True))


def scale(options):
    """The whole command, on random vectors of width 768 about 200 centres. CPU time is summed."""
    rng, figures = np.random.default_rng(0), {}
    centres = rng.standard_normal((200, 768), np.float32)

    def write(path, size):
        labels = np.arange(size) % len(centres)
        z = centres[labels] + 2 * rng.standard_normal((size, 768), np.float32)
        np.savez(path, embeddings=z, labels=labels)

    with tempfile.TemporaryDirectory() as folder:
        new, taught, pile = (Path(folder) / name for name in ("new.ken", "taught.ken", "pile.npz"))
        write(pile, 1000)
        cost("learn", taught, pile)
        for size in (10_000, 100_000):
            write(pile, size)
            figures[size] = {
                "suggest, new model": cost("suggest", new, pile, "--count=100"),
                "suggest, 1,000 examples": cost("suggest", taught, pile, "--count=100"),
            }
            if size == 10_000:  # sorting takes a batch at a time, so more would only repeat this
                figures[size]["sort, 1,000 examples"] = cost("sort", taught, pile)
    return figures


def cost(*words):
    # A child's peak counts what its parent held at the fork, so a small process stands between.
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(list(resource.getrusage(resource.RUSAGE_CHILDREN)[:3]))"
    )
    command = [sys.executable, "-c", measure, sys.executable, "-m", "everken", *words]
    user, system, kilobytes = json.loads(subprocess.check_output(command))
    return {"cpu seconds": user + system, "peak megabytes": kilobytes * 1024 / 1e6}


def plot(options):
    """Draws what `selection` recorded, and gives each method's means."""
    from matplotlib.figure import Figure

    sets = results().get("pile/selection")["figures"]["sets"]
    figure = Figure(figsize=(12, 8), layout="constrained")
    for kind, row in zip(PILES, figure.subplots(len(PILES), len(sets)), strict=True):
        for (name, piles), axes in zip(sets.items(), row, strict=True):
            for method, marker in zip(METHODS, "os^x", strict=True):
                axes.plot(piles[kind]["labels"], piles[kind][method], marker=marker, label=method)
            axes.set(title=f"{name}, {kind}", xticks=piles[kind]["labels"])
            axes.grid(alpha=0.3)
    figure.supxlabel("Labels asked for")
    figure.supylabel("Test accuracy, %")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(ROOT / "results/pile/selection.png", dpi=80)
    return {
        kind: {m: np.mean([one[kind][m] for one in sets.values()], 0).tolist() for m in METHODS}
        for kind in PILES
    }


if __name__ == "__main__":
    run_parts(__doc__, "pile", confidence, grocery, groups, selection, estimates, plot, scale)
