"""What the studies share: trained extractors to test, and resuming between a table's cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PositiveInt

from everken.errors import EverkenError
from everken.research.compute.state import Tree
from everken.research.episodic.embeddings import Features, load_features
from everken.research.episodic.heads import Options
from everken.research.episodic.meta_testing import Episodes
from everken.research.episodic.methods import find_episode_head
from everken.research.episodic.settings import EpisodicSettings
from everken.research.episodic.tuning import Tuned, recorded_tuning, tune
from everken.research.runs.folder import Run
from everken.research.runs.loop import Figures, train_steps
from everken.research.runs.records import Record
from everken.research.settings import CommonSettings

Heads = Annotated[
    list[Annotated[str, AfterValidator(lambda name: find_episode_head(name) and name)]],
    Field(min_length=1),
]


class StudySettings(CommonSettings):
    base: str = ""
    """The recipe that each variant changes, unless it has a `base` of its own."""
    episodes: PositiveInt


@dataclass
class Extractor:
    """A finished run's cached embeddings, to be tested on `episodes` episodes."""

    name: str
    run: Run[EpisodicSettings]
    episodes: int

    @cached_property
    def features(self) -> Features:
        return load_features(self.run)

    @property
    def own_head(self) -> str:
        return self.run.result()["head"]

    def tune(self, head: str, shuffled_epochs: int = 0, estimator: str | None = None) -> Tuned:
        run, trained = self.run, self.features.trained
        if head == self.own_head and not shuffled_epochs and not estimator:
            return recorded_tuning(run, trained)
        validation = Episodes.of(self.features.validation, run.settings, "validation", run.ranks)
        start = Options.of(run.settings, run.method_settings)
        estimator = estimator or run.settings.prior.estimator
        return tune(head, start, estimator, trained, validation, shuffled_epochs)

    def test(self, **changes: int) -> Episodes:
        embedded, run = self.features.test, self.run
        return Episodes.of(
            embedded, run.settings, "test", run.ranks, episodes=self.episodes, **changes
        )

    def describe(self) -> Record:
        settings = self.run.plan.settings
        return {
            "seed": settings["seed"],
            "data": settings["data"]["name"],
            "size": settings["data"]["size"],
            "backbone": settings["backbone"]["name"],
            **{key: value for key, value in settings["test"].items() if key != "episodes"},
        }


def variants_of(run: Run, protocol: str) -> dict[str, Run]:
    if {variant.settings.experiment for variant in run.variants.values()} != {protocol}:
        raise EverkenError(f"this study needs [variants.NAME] tables of {protocol} recipes")
    return run.variants


def extractors(run: Run) -> list[Extractor]:
    variants = variants_of(run, "episodic")
    return [Extractor(name, variant, run.settings.episodes) for name, variant in variants.items()]


class _NoWeights:
    def state_dict(self) -> Tree:
        return {}

    def load_state_dict(self, state: Tree) -> None:
        pass


def work_through(run: Run, cells: Sequence[Callable[[], Record]]) -> list[Record]:
    """Each cell's record. A resumed run keeps the cells that its checkpoint holds."""

    def step(index: int, notes: dict[str, Any]) -> Figures:
        record = cells[index]()
        notes.setdefault("cells", []).append(record)
        accuracy = record["accuracy"]
        return {"accuracy": accuracy[-1] if isinstance(accuracy, list) else accuracy}

    return train_steps(run, _NoWeights(), len(cells), step).notes["cells"]


def study_result(
    run: Run, studied: list[Extractor], cells: Sequence[Callable[[], Record]]
) -> Record:
    """A study's headline accuracy is that of its first extractor's own run."""
    return {
        "accuracy": studied[0].run.result()["accuracy"],
        "extractors": {extractor.name: extractor.describe() for extractor in studied},
        "cells": work_through(run, cells),
    }
