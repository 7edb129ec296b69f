"""From a stream run's settings to its learner and its stream."""

from typing import Any

from everken.errors import EverkenError
from everken.nets.episodes import EpisodeShape
from everken.research.compute.device import pick_precision
from everken.research.data.augment import Augmentation
from everken.research.data.datasets import Splits
from everken.research.data.stream import Stream, TaskSource
from everken.research.runs.folder import Run
from everken.research.stream.learners.base import Rng, StreamLearner
from everken.research.stream.settings import StreamSettings

SCHEDULED = ("inner_steps", "inner_rate", "outer_rate")
"""What the supplement gives for every method."""


def learner_settings(run: Run[StreamSettings], dataset: str = "") -> Any:
    """The method's defaults, then what the supplement sets for `dataset`, then the recipe."""
    own, published = run.method_settings, run.method.published.get(dataset, {})
    changes = {key: value for key, value in published.items() if key not in own.model_fields_set}
    fields = type(own).model_fields
    for key in (key for key in SCHEDULED if run.settings.paper_schedule and key in fields):
        if key in run.plan.chosen:
            way = "use outer_rates" if key == "outer_rate" else "make paper_schedule false"
            raise EverkenError(f"paper_schedule decides {key}: to set it, {way}")
        changes[key] = published.get(key, fields[key].default)
    precision = str(pick_precision(own.precision, run.device)).removeprefix("torch.")
    return own.model_copy(update=changes | {"precision": precision})


def turn_settings(run: Run[StreamSettings]) -> list[Any]:
    """The learner's settings during each data set's turn."""
    # A learner that is given no boundaries cannot be given each data set's settings either.
    told = not run.settings.stage_steps and run.settings.schedule in ("sequence", "replay")
    turns = [learner_settings(run, name if told else "") for name in run.settings.datasets]
    for turn, rate in enumerate(run.settings.outer_rates):
        turns[turn] = turns[turn].model_copy(update={"outer_rate": rate})
    return turns


def scheduled_settings(run: Run[StreamSettings]) -> dict[str, list[Any]]:
    """Each turn's value of the settings in which some turn departs from the recipe."""
    turns, stated = [turn.model_dump() for turn in turn_settings(run)], run.method_settings
    return {
        key: [turn[key] for turn in turns]
        for key, value in stated.model_dump(exclude={"precision"}).items()
        if any(turn[key] != value for turn in turns)
    }


def build_learner(run: Run[StreamSettings]) -> StreamLearner[Any]:
    return run.method(learner_settings(run), Rng((run.settings.seed, "init")), run.ranks)


def build_stream(run: Run[StreamSettings], datasets: dict[str, Splits]) -> Stream:
    settings, wide = run.settings, run.settings.wide
    shape, augmentation = settings.task_shape, Augmentation()
    if wide.ways:
        shape = EpisodeShape(wide.ways, wide.shots, wide.queries)
        augmentation = Augmentation(jitter=wide.jitter, crop=wide.crop, flip=wide.flip)
    sources = {
        name: TaskSource(splits.train.to(run.device), shape, f"{name}: training", augmentation)
        for name, splits in datasets.items()
    }
    replays = run.method.replays and settings.schedule == "sequence"
    schedule = "replay" if replays else settings.schedule
    turns = [sources[name] for name in settings.datasets]
    return Stream(turns, schedule, settings.steps, settings.batch, settings.seed)
