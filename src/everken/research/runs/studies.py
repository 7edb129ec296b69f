"""What the studies share: trained extractors to test, and resuming between a table's cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from everken.errors import EverkenError
from everken.maths.gamma import Prior
from everken.research.compute.lookup import unknown
from everken.research.compute.state import Tree
from everken.research.learners.heads import Options
from everken.research.learners.methods import find_head
from everken.research.runs.embeddings import Features, load_features
from everken.research.runs.folder import Run
from everken.research.runs.loop import Figures, train_steps
from everken.research.runs.meta_testing import Episodes
from everken.research.runs.records import Record, Settings
from everken.research.runs.tuning import Tuned, tune


@dataclass
class Extractor:
    """A finished run's cached embeddings, to be tested on `episodes` episodes."""

    name: str
    run: Run
    episodes: int

    @cached_property
    def features(self) -> Features:
        return load_features(self.run)

    @property
    def own_head(self) -> str:
        return self.run.result()["head"]

    def tune(self, head: str, shuffled_epochs: int = 0, **changes: Settings) -> Tuned:
        if head == self.own_head and not shuffled_epochs and not changes:
            result = self.run.result()  # Its own run has done this tuning already.
            rate, prior = result["tuned"].get("rate", 0.0), Prior(**result["prior"])
            kept_layer = self.features.trained.kept_layer
            options = Options(prior, rate, **self.run.settings["head"], kept_layer=kept_layer)
            trials = result.get("trials", [])
            return Tuned(find_head(head).build(options), options, result["tuned"], trials)
        settings, features = self.run.settings | changes, self.features
        validation = Episodes.of(features.validation, settings, "validation", self.run.ranks)
        return tune(head, settings, features.trained, validation, shuffled_epochs)

    def test(self, **changes: int) -> Episodes:
        embedded, run = self.features.test, self.run
        return Episodes.of(
            embedded, run.settings, "test", run.ranks, episodes=self.episodes, **changes
        )

    def describe(self) -> Record:
        settings = self.run.settings
        return {
            "seed": settings["seed"],
            "data": settings["data"]["name"],
            "size": settings["data"]["size"],
            "backbone": settings["backbone"]["name"],
            **{key: value for key, value in settings["test"].items() if key != "episodes"},
        }


def extractors(run: Run) -> list[Extractor]:
    kinds = {variant.settings["experiment"] for variant in run.variants.values()}
    if kinds != {"episodic"}:
        raise EverkenError(
            "this study needs a base recipe that trains an encoder, such as omniglot"
        )
    return [Extractor(name, v, run.settings["episodes"]) for name, v in run.variants.items()]


def check_study(settings: Settings) -> None:
    """Refuse a mistake now, rather than after hours of training the extractors."""
    for key, setting in settings.items():
        values = setting if isinstance(setting, list) else [setting]
        if not values:
            raise EverkenError(f"{key} cannot be empty")
        if key != "seed" and any(type(value) is int and value < 1 for value in values):
            raise EverkenError(f"{key} must be at least 1")
    for head in settings.get("heads", ()):
        find_head(head)
    if settings.get("axis", "ways") not in ("ways", "shots"):
        raise unknown("axis", settings["axis"], ("ways", "shots"))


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


def study_result(studied: Sequence[Extractor], cells: list[Record]) -> Record:
    """A study's headline accuracy is that of its first extractor's own run."""
    return {
        "accuracy": studied[0].run.result()["accuracy"],
        "extractors": {extractor.name: extractor.describe() for extractor in studied},
        "cells": cells,
    }
