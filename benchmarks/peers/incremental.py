"""Our streaming LDA and nearest mean beside Avalanche's, on CIFAR-100 with dinov2.

Both sides get the same examples in the same order, in ten stages, with their default settings.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import parser, record
from everken.research.compute.randomness import generator
from everken.research.compute.ranks import Ranks
from everken.research.incremental import Context, stages
from everken.research.incremental.examples import divide, first, load_splits
from everken.research.incremental.frozen import FrozenEncoder
from everken.research.incremental.methods import find_method
from everken.research.incremental.methods.streaming_lda import StreamingLDASettings


def avalanche_scores(python, **arrays):
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder) / "given.npz", Path(folder) / "found.npz"
        np.savez(given, **{name: np.asarray(values) for name, values in arrays.items()})
        script = Path(__file__).with_name("avalanche_scores.py")
        subprocess.run([python, "-W", "ignore", script, given, found], check=True)
        return dict(np.load(found))


def compare(train, test, spec, python):
    shuffled = torch.randperm(len(train.y), generator=generator("arrival"))
    lessons = [shuffled[train.y[shuffled] // 10 == stage] for stage in range(10)]
    rows, shrinkage = torch.cat(lessons), StreamingLDASettings().shrinkage
    theirs = avalanche_scores(
        python, z=train.z[rows], y=train.y[rows], queries=test.z, shrinkage=shrinkage
    )
    figures = {}
    for name, their_scores in theirs.items():
        method = find_method(name)
        learner = method(method.settings_type(), Context(spec, 0, torch.device("cpu")))
        for lesson in lessons:
            learner.learn(train.z[lesson], train.y[lesson])
        our_scores = learner.scores(test.z).numpy()
        ours, avalanches = our_scores.argmax(axis=1), their_scores.argmax(axis=1)
        gap = np.abs(our_scores - their_scores).max()
        figures[name] = {
            "accuracy": (ours == test.y.numpy()).mean(),
            "avalanche_accuracy": (avalanches == test.y.numpy()).mean(),
            "answers": len(ours),
            "answers_that_differ": int((ours != avalanches).sum()),
            "largest_gap_over_score_deviation": gap / our_scores.std(),
        }
    return figures


def main():
    options = parser(__doc__).parse_args()
    splits = divide(load_splits("cifar100", options.data), validation=10, test=20)
    splits["train"] = first(splits["train"], 100)
    names = sorted(splits["train"])
    encoder = FrozenEncoder("dinov2", splits["train"][names[0]][0], Ranks())
    order = stages.class_order(len(names), 1993)
    train, test = (
        stages.renumbered(encoder.embed(splits[name], names), order) for name in ("train", "test")
    )
    figures = {}
    for shots in (5, 20, 100):
        some = stages.drawn(train, shots, 0, generator(0, "shots"))
        figures[f"{shots} a class"] = compare(some, test, encoder.spec, options.peers_python)
    record("classifier/avalanche", figures)


if __name__ == "__main__":
    main()
