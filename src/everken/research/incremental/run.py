"""The class-incremental experiment: embed once, tune, then teach several orders of the classes."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

from pydantic import NonNegativeInt, PositiveInt

from everken.errors import EverkenError
from everken.research.compute.randomness import generator
from everken.research.experiments import Experiment, Toy
from everken.research.incremental import stages
from everken.research.incremental.base import Context, IncrementalLearner
from everken.research.incremental.examples import divide, first, load_splits
from everken.research.incremental.frozen import FrozenEncoder, Labelled
from everken.research.incremental.methods import find_method
from everken.research.incremental.report import write_section
from everken.research.incremental.tuning import FrozenSettings, trials_of, tune_then_score
from everken.research.runs.folder import Run
from everken.research.runs.records import Record
from everken.research.settings import Settings

ICARL_SEED = 1993


class IncrementalSettings(FrozenSettings):
    stages: PositiveInt
    """Stages of equal size, after that of the base classes if there are any."""
    base_classes: NonNegativeInt
    """Classes in a first stage of their own, which is taught all their `examples`."""
    examples: NonNegativeInt
    """Training examples of each class to encode, at most. 0 is all."""
    shots: NonNegativeInt
    """How many of those a class is taught, drawn afresh for each order. 0 is all."""
    validation_examples: PositiveInt
    """Of each class, at most."""
    test_examples: PositiveInt
    """Of each class, at most."""
    orders: PositiveInt
    """Random orders of the classes. The method is tuned on the first."""


class Protocol:
    """A run's embeddings, and the stages in which they are taught."""

    def __init__(self, run: Run[IncrementalSettings]) -> None:
        self.run, settings = run, run.settings
        source = load_splits(settings.data, run.data)
        splits = divide(source, settings.validation_examples, settings.test_examples)
        splits["train"] = first(splits["train"], settings.examples)
        names = sorted(splits["train"])
        self.sizes = stages.stage_sizes(len(names), settings.stages, settings.base_classes)
        used = ["train", settings.split, *(["validation"] if trials_of(run) else [])]
        splits = {name: splits[name] for name in used}
        for name, classes in splits.items():
            if not any(classes.values()):
                instead = "" if name == settings.split else ", or set tune=false"
                raise EverkenError(
                    f"the classes are too small to spare {name} examples: "
                    f"give the data a {name} split{instead}"
                )
        encoder = FrozenEncoder(settings.encoder, splits["train"][names[0]][0], run.ranks)
        run.check_data(encoder.fingerprint(*splits.values()))
        self.spec = encoder.spec
        self.splits = {name: encoder.embed(classes, names) for name, classes in splits.items()}

    def taught(
        self, number: int, method_settings: Settings, split: str
    ) -> Iterator[tuple[IncrementalLearner, Labelled, int]]:
        """After each stage of one order: the learner, the split's examples, and classes seen."""
        settings = self.run.settings
        seed = settings.seed * settings.orders + number
        order = stages.class_order(sum(self.sizes), ICARL_SEED + seed)
        train, scored = (stages.renumbered(self.splits[name], order) for name in ("train", split))
        if settings.shots:
            rng = generator(seed, "shots")
            train = stages.drawn(train, settings.shots, settings.base_classes, rng)
        learner = self.run.method(method_settings, Context(self.spec, seed, self.run.device))
        for seen in stages.teach(learner, train, self.sizes, generator(seed, "arrival")):
            yield learner, scored, seen

    def final_accuracy(self, method_settings: Settings, split: str, shuffled: bool = True) -> float:
        *_, last = self.taught(0, method_settings, split)
        return stages.accuracy(stages.right_answers(*last, shuffled))

    def one_order(self, number: int, method_settings: Settings) -> Record:
        taught = self.taught(number, method_settings, self.run.settings.split)
        return stages.summarise([stages.right_answers(*stage) for stage in taught], self.sizes)


def run_experiment(run: Run[IncrementalSettings]) -> Record:
    protocol = Protocol(run)
    orders = [partial(protocol.one_order, number) for number in range(run.settings.orders)]
    outcome = tune_then_score(run, partial(protocol.final_accuracy, split="validation"), orders)
    return {
        "accuracy": fmean(order["accuracy"] for order in outcome.cells),
        "orders": outcome.cells,
        "stage_sizes": protocol.sizes,
        "examples": {name: len(split.y) for name, split in protocol.splits.items()},
        "encoder": protocol.spec.name,
        **outcome.figures,
    }


def _by_order(run: Run[IncrementalSettings]) -> tuple[float, float]:
    accuracy = partial(Protocol(run).final_accuracy, run.method_settings, run.settings.split)
    return accuracy(shuffled=False), accuracy(shuffled=True)


EXPERIMENT = Experiment(
    IncrementalSettings,
    run_experiment,
    write_section,
    methods=find_method,
    toy=Toy(
        "incremental-toy",
        brief=["stages=2", "orders=4", "shots=3", "tune=false"],
        longer=["stages=2", "orders=1", "shots=10", "tune=false"],
        # Before anything could be forgotten. Chance is 1 in 15.
        learnt=lambda result, _: result["orders"][0]["curve"][0] > 0.5,
        by_order=_by_order,
    ),
)
