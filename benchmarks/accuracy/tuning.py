"""What `everken tune` gains and costs, and how it compares with other ways to fine-tune.

Every run's figures are kept in CACHE/tuning, so a part that is stopped goes on from its last whole
run. Delete that folder to measure anew. Run the comparisons at equal time with OMP_NUM_THREADS=1.
"""

import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import CIFAR, run_parts
from benchmarks.peers.softmax_head import by_softmax_head
from benchmarks.peers.text import by_fastfit, by_setfit, drawn_texts
from benchmarks.shared_trunk import embedded_twice
from benchmarks.speed.scale import measured
from benchmarks.tuned import (
    Split,
    items,
    once,
    split,
    taught_model,
    tune_by_command,
    tuned,
    with_later_classes,
    within,
)
from everken import Classifier, Text
from everken.research.compute.randomness import generator
from everken.research.incremental import stages
from everken.research.incremental.base import Context
from everken.research.incremental.frozen import Labelled
from everken.research.incremental.methods.heads import ClassifierHead
from everken.research.incremental.methods.ranpac import RanPAC, RanPACSettings
from everken.research.settings import Settings

PHOTOS, TEXT, LARGE_TEXT, VIT = "siglip2", "text", "text-large", "google/vit-base-patch16-224"
ADDED_CLASSES = 10
# Enough, on one core, to train a little and encode every text again.
MINUTES_BY_TEXTS = {10_000: 5, 100_000: 30}
STAGES, CLASS_ORDER_SEED, COMPARED = 10, 1993, 20
# As published, and as in the default head's regression.
RANPAC_WIDTHS = 10_000, 2048


def grocery_15(options):
    return tuned(options, PHOTOS, "grocery", 15)


def grocery_5(options):
    return tuned(options, PHOTOS, "grocery", 5)


def banking77_all(options):
    return tuned(options, TEXT, "banking77", None)


def banking77_5_large(options):
    return tuned(options, LARGE_TEXT, "banking77", 5)


def at_sizes(options, encoder, name, *sizes):
    """Whether tuning ever costs accuracy. With fewer examples than the least, it refuses to run."""
    return {shots: tuned(options, encoder, name, shots) for shots in sizes}


def steel_sizes(options):
    return at_sizes(options, PHOTOS, "steel", 10, 15)


def flowers_sizes(options):
    return at_sizes(options, PHOTOS, "flowers", 2, 5, 15)


def cifar100_sizes(options):
    return at_sizes(options, PHOTOS, "cifar100", 2, 5, 15)


def banking77_sizes(options):
    return at_sizes(options, TEXT, "banking77", 2, 5, 20)


def taught_later(options):
    """A quarter of the products are kept out of the tuning."""
    quarter = len(split(options, "grocery").labels) // 4
    return with_later_classes(options, PHOTOS, "grocery", 15, quarter)


def memory(options):
    """`everken tune` on Banking77's texts, made distinct by a number."""

    def measure(count, minutes):
        numbered = zip(range(count), cycle(split(options, "banking77").taught))
        examples = [Text(f"{text.load()} #{number}", text.label) for number, text in numbered]
        with tempfile.TemporaryDirectory() as folder:
            model = taught_model(Path(folder) / "model.ken", TEXT, examples)
            figures = measured("tune", model.path, "--minutes", str(minutes))
            return figures | {"minutes": minutes, "kept": bool(model.encoder.tuning)}

    return {
        count: once(options, f"memory-{count}", partial(measure, count, minutes))
        for count, minutes in MINUTES_BY_TEXTS.items()
    }


def beside(options, name, encoder, examples, peer):
    """The peer, and everken in its time and in half of it. To add a class, the peer starts anew."""
    theirs = once(options, name, peer)
    figures = {"peer": theirs}
    for share, side in ((1, "equal_time"), (0.5, "half_the_time")):
        measure = partial(within, encoder, examples, share * theirs["cpu_seconds"])
        figures[side] = once(options, f"{name}-{side}", measure)
    return figures


def softmax_head(options):
    examples, validation = split(options, "grocery", 15), items(options.data / "grocery/validation")
    peer = partial(by_softmax_head, PHOTOS, examples, validation)
    added = with_later_classes(options, PHOTOS, "grocery", 15, ADDED_CLASSES)
    return beside(options, "softmax-head", PHOTOS, examples, peer) | {"ten_more_classes": added}


def text_peer(options, name, side):
    taught, validation, test = drawn_texts(options, seed=0)
    examples = Split(
        *([*map(Text, part.z.tolist(), part.labels.tolist())] for part in (taught, test))
    )

    def peer():
        answer = side(options, taught, validation, test.z.tolist(), seed=0)
        return {"accuracy": np.mean(answer.pop("guesses") == test.labels), **answer}

    added = with_later_classes(options, TEXT, "banking77", 5, ADDED_CLASSES)
    return beside(options, name, TEXT, examples, peer) | {"ten_more_classes": added}


def setfit(options):
    return text_peer(options, "setfit", by_setfit)


def fastfit(options):
    return text_peer(options, "fastfit", by_fastfit)


def cifar100(options):
    """Class-incremental, in ten stages and iCaRL's order. The first alone tunes the encoder."""
    train, test = (items(options.data / CIFAR.format(part)) for part in ("train", "test"))
    parts = {"train": train, "test": test}
    labels = sorted({item.label for item in train})  # as CIFAR-100 numbers them
    arrival = [labels[number] for number in stages.class_order(len(labels), CLASS_ORDER_SEED)]
    sizes, path = stages.stage_sizes(len(labels), STAGES), options.cache / "tuning" / "cifar100.ken"

    def tune_on_first_stage():
        path.unlink(missing_ok=True)
        first = [item for item in train if item.label in arrival[: sizes[0]]]
        return tune_by_command(taught_model(path, VIT, first))

    def compared(side):
        model = Classifier(path)
        z = [
            embedded_twice(model, photos, path.with_name(f"cifar100-{name}"))[side]
            for name, photos in parts.items()
        ]
        y = [[arrival.index(item.label) for item in photos] for photos in parts.values()]
        context = Context(model.encoder, 0, torch.device("cpu"))
        labelled = map(Labelled, map(torch.from_numpy, z), map(torch.tensor, y))
        own = (Classifier(encoder=VIT), model)[side].embed(test[:COMPARED])
        cosine = np.sum(own * z[1][:COMPARED], axis=1).mean()
        return everken_and_ranpac(context, *labelled, sizes) | {"cosine_to_float32": float(cosine)}

    figures = {"tuning": once(options, "cifar100-tuning", tune_on_first_stage)}
    for side, name in enumerate(("frozen", "tuned")):
        figures[name] = once(options, f"cifar100-{name}", partial(compared, side))
    return figures


def everken_and_ranpac(context, train, test, sizes):
    """everken has nothing to choose."""
    learner = ClassifierHead(Settings(), context)
    seen = stages.teach(learner, train, sizes, generator(0, "stages"))
    ours = stages.summarise([stages.right_answers(learner, test, n) for n in seen], sizes)
    return {"everken": ours} | {
        f"RanPAC, {width} features": final_ranpac(context, width, train, test, sum(sizes))
        for width in RANPAC_WIDTHS
    }


def final_ranpac(context, width, train, test, classes):
    """Its last stage, whose sums do not depend on the order. A fifth of the training images
    choose its ridge, and are then added to the rest."""
    order = torch.randperm(len(train.y), generator=generator(0, "validation"))
    held, rest = (
        Labelled(train.z[rows], train.y[rows]) for rows in order.tensor_split([len(order) // 5])
    )
    learner = RanPAC(RanPACSettings(ridge=1, width=width, balanced=False), context)
    learner.learn(rest.z, rest.y)
    assert learner.regression.sums, "with fewer images than features, the ridge is fixed"
    unit = learner.regression.penalty

    def accuracy(examples, ridge):
        learner.regression.penalty = ridge * unit
        return stages.accuracy(stages.right_answers(learner, examples, classes))

    ridge = max((trial["ridge"] for trial in RanPAC.trials), key=partial(accuracy, held))
    learner.learn(held.z, held.y)
    return {"accuracy": accuracy(test, ridge), "ridge": ridge}


if __name__ == "__main__":
    table = grocery_15, grocery_5, banking77_all, banking77_5_large
    sizes = steel_sizes, flowers_sizes, cifar100_sizes, banking77_sizes
    peers = softmax_head, setfit, fastfit
    run_parts(__doc__, "tuning", *table, *sizes, taught_later, memory, *peers, cifar100)
