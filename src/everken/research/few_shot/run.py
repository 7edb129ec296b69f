"""N-way K-shot tasks. A fresh class-incremental learner takes each task as its only stage."""

from functools import partial
from pathlib import Path

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from everken.errors import EverkenError
from everken.nets.episodes import EpisodeSampler, EpisodeShape
from everken.research.compute.randomness import derive_seed, generator
from everken.research.data.datasets import divide_classes
from everken.research.experiments import Experiment
from everken.research.few_shot.report import write_section
from everken.research.incremental import stages
from everken.research.incremental.base import Context
from everken.research.incremental.examples import Classes, first, load_splits, pooled
from everken.research.incremental.frozen import FrozenEncoder, Labelled
from everken.research.incremental.methods import find_method
from everken.research.incremental.tuning import FrozenSettings, trials_of, tune_then_score
from everken.research.runs.folder import Run
from everken.research.runs.records import Record
from everken.research.settings import AtLeastTwo, Settings


class FewShotSettings(FrozenSettings):
    ways: AtLeastTwo
    """Classes in a task."""
    shots: PositiveInt
    """Examples taught of each class."""
    queries: PositiveInt
    """Examples scored of each class."""
    tasks: AtLeastTwo
    validation_tasks: PositiveInt
    """Tasks for each trial of the method's settings."""
    examples: NonNegativeInt
    """Examples of each class to encode, at most. 0 is all."""


def held_out_classes(run: Run[FewShotSettings]) -> dict[str, Classes]:
    """Those that the run needs. Training classes are left to whoever trained the encoder."""
    settings = run.settings
    source = load_splits(settings.data, run.data)
    parts = {split or "train": sorted(classes) for split, classes in source.items()}
    _, validation, test = divide_classes(settings.data, parts, run.data or Path())
    names = {"validation": validation, "test": test}
    everything = first(pooled(source.values()), settings.examples)
    used = [settings.split, *(["validation"] if trials_of(run) else [])]
    return {split: {name: everything[name] for name in sorted(names[split])} for split in used}


def _sampler(classes: Classes, settings: FewShotSettings, split: str) -> EpisodeSampler:
    counts = torch.tensor([len(examples) for examples in classes.values()], dtype=torch.int64)
    shape = EpisodeShape(settings.ways, settings.shots, settings.queries)
    try:
        return EpisodeSampler(counts, shape, split)
    except EverkenError as error:
        raise EverkenError(
            f"{error}. Lower ways, shots or queries. Unless a folder has train/ and test/ of "
            "different classes, validation and test each get a fifth of its classes"
        ) from None


class Tasks:
    """Every method, trial and count of ranks meets the same tasks."""

    def __init__(self, run: Run[FewShotSettings]) -> None:
        self.run, splits = run, held_out_classes(run)
        self.samplers = {name: _sampler(splits[name], run.settings, name) for name in splits}
        sample = next(iter(splits[run.settings.split].values()))[0]
        encoder = FrozenEncoder(run.settings.encoder, sample, run.ranks)
        run.check_data(encoder.fingerprint(*splits.values()))
        self.spec = encoder.spec
        self.z = {name: encoder.embed(classes, list(classes)).z for name, classes in splits.items()}

    def accuracies(self, method_settings: Settings, split: str, count: int) -> Tensor:
        results = torch.zeros(count, dtype=torch.float64)
        for number in range(count)[self.run.ranks.share(count)]:
            results[number] = self._accuracy(method_settings, split, number)
        return self.run.ranks.sum(results)

    def _accuracy(self, method_settings: Settings, split: str, number: int) -> float:
        run, ways, shots = self.run, self.run.settings.ways, self.run.settings.shots
        seed = derive_seed(run.settings.seed, split, number)
        rng = generator(seed, "task")
        z = self.z[split][self.samplers[split].draw(rng)[1].to(run.device)]
        support, queries = _labelled(z[:, :shots]), _labelled(z[:, shots:])
        learner = run.method(method_settings, Context(self.spec, seed, run.device))
        (seen,) = stages.teach(learner, support, [ways], rng)
        return stages.accuracy(stages.right_answers(learner, queries, seen))


def _labelled(z: Tensor) -> Labelled:
    """From [classes, examples, D]."""
    y = torch.arange(len(z), device=z.device).repeat_interleave(z.shape[1])
    return Labelled(z.flatten(0, 1), y)


def _validate(tasks: Tasks, method_settings: Settings) -> float:
    count = tasks.run.settings.validation_tasks
    return float(tasks.accuracies(method_settings, "validation", count).mean())


def _score(tasks: Tasks, method_settings: Settings) -> Record:
    settings = tasks.run.settings
    accuracies = tasks.accuracies(method_settings, settings.split, settings.tasks)
    return {"accuracy": float(accuracies.mean()), "deviation": float(accuracies.std())}


def run_experiment(run: Run[FewShotSettings]) -> Record:
    tasks, split = Tasks(run), run.settings.split
    outcome = tune_then_score(run, partial(_validate, tasks), [partial(_score, tasks)])
    (figures,) = outcome.cells
    return {
        **figures,
        "interval": 1.96 * figures["deviation"] / run.settings.tasks**0.5,
        "classes": int(tasks.samplers[split].usable.sum()),
        "examples": len(tasks.z[split]),
        "encoder": tasks.spec.name,
        **outcome.figures,
    }


EXPERIMENT = Experiment(FewShotSettings, run_experiment, write_section, methods=find_method)
