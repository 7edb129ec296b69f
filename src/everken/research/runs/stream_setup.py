"""From a stream recipe's settings to its data sets, its stream and its learner."""

import math
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from everken.errors import EverkenError
from everken.research.compute.device import pick_precision
from everken.research.compute.lookup import unknown
from everken.research.compute.ranks import Ranks
from everken.research.data.augment import Augmentation
from everken.research.data.datasets import Splits, load_dataset
from everken.research.data.episodes import EpisodeShape
from everken.research.data.stream import Schedule, Stream, TaskSource
from everken.research.data.stream_toy import TOYS, toy_dataset
from everken.research.learners.stream import find_learner, method_names
from everken.research.learners.stream.base import Learner, Rng
from everken.research.learners.stream.gradient import GradientSettings
from everken.research.runs.records import Settings, flatten

# Every other number must be above zero.
MAY_BE_ZERO = {
    *("seed", "stage_steps", "kl_weight", "inner_steps", "test_steps", "search_steps"),
    *("sharpness", "test_sharpness", "told_sticks", "variance_rate_factor"),
    *("cool_down", "spawn_share", "novelty_loss", "chance_boundary"),
    *("muon_rate", "tau", "averaging", "checkpoint_seconds", "wide.ways", "wide.jitter"),
}
AT_LEAST = {"ways": 2, "size": 16, "test_tasks": 2, "monitor_tasks": 2}
ANY_SIGN = {"log_variance"}


def check_settings(settings: Settings) -> None:
    flat = flatten(settings)
    for key, value in flat.items():
        if type(value) not in (int, float) or key in ANY_SIGN:
            continue
        if key in AT_LEAST and value < AT_LEAST[key]:
            raise EverkenError(f"{key} must be at least {AT_LEAST[key]}, not {value}")
        if value < 0 or (value == 0 and key not in MAY_BE_ZERO):
            bound = "zero or more" if key in MAY_BE_ZERO else "above zero"
            raise EverkenError(f"{key} must be {bound}, not {value}")
    if not flat["datasets"]:
        raise EverkenError("datasets must name at least one data set or folder")
    if not flat["monitor_tasks"] <= flat["turn_tasks"] <= flat["test_tasks"]:
        raise EverkenError("monitor_tasks, turn_tasks and test_tasks must rise in that order")
    if flat["wide.ways"] and flat["method"] != "experts":
        raise EverkenError("wide.ways needs method=experts: other networks have `ways` outputs")
    if flat.get("keep_untrained") and flat.get("normalise_by") != "support":
        raise EverkenError("keep_untrained needs normalise_by=support: set it to false")
    for limit in ("window", "trial_steps"):
        if flat.get("patience", 0) > flat.get(limit, math.inf):
            raise EverkenError(f"patience cannot exceed {limit}, or nothing would ever grow")
    _check_choice("schedule", flat["schedule"], get_args(Schedule))
    _check_choice("split", flat["split"], ("test", "validation"))
    own = asdict(learner_settings(settings, Ranks())) | asdict(GradientSettings())
    for other in map(find_learner, method_names()):
        for field in fields(other.settings_type):
            if field.name in flat and field.name not in own:
                raise EverkenError(f"{field.name} is not a setting of {flat['method']}")


def _check_choice(key: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise unknown(key, value, choices)


def learner_settings(settings: Settings, ranks: Ranks, dataset: str | None = None) -> Any:
    """The method's defaults, then what the supplement sets for `dataset`, then the recipe."""
    learner = find_learner(settings["method"])
    names = {field.name for field in fields(learner.settings_type)}
    chosen = learner.published.get(dataset or "", {}) | {
        key: value for key, value in settings.items() if key in names
    }
    precision = pick_precision(settings["precision"], ranks.device)
    chosen["precision"] = str(precision).removeprefix("torch.")
    for key, hint in get_type_hints(learner.settings_type).items():
        if key in chosen and get_origin(hint) is Literal:
            _check_choice(key, chosen[key], get_args(hint))
    return learner.settings_type(**chosen)


def turn_settings(settings: Settings, ranks: Ranks) -> list[Any]:
    """The learner's settings during each data set's turn."""
    # A learner that is given no boundaries cannot be given each data set's settings either.
    told = not settings["stage_steps"] and settings["schedule"] in ("sequence", "replay")
    return [learner_settings(settings, ranks, n if told else None) for n in settings["datasets"]]


def build_learner(settings: Settings, ranks: Ranks) -> Learner[Any]:
    learner = find_learner(settings["method"])
    return learner(learner_settings(settings, ranks), Rng((settings["seed"], "init")), ranks)


def load_datasets(settings: Settings, data: Path | None) -> dict[str, Splits]:
    size = settings["size"]
    return {
        name: toy_dataset(name, size) if name in TOYS else load_dataset(name, data, size, 3)
        for name in dict.fromkeys(settings["datasets"])
    }


def task_shape(settings: Settings) -> EpisodeShape:
    return EpisodeShape(settings["ways"], settings["shots"], settings["queries"])


def build_stream(settings: Settings, datasets: dict[str, Splits], ranks: Ranks) -> Stream:
    shape, augmentation, wide = task_shape(settings), Augmentation(), settings["wide"]
    if wide["ways"]:
        shape = EpisodeShape(wide["ways"], wide["shots"], wide["queries"])
        augmentation = Augmentation(jitter=wide["jitter"], crop=wide["crop"], flip=wide["flip"])
    sources = {
        name: TaskSource(splits.train.to(ranks.device), shape, f"{name}: training", augmentation)
        for name, splits in datasets.items()
    }
    replays = find_learner(settings["method"]).replays and settings["schedule"] == "sequence"
    return Stream(
        [sources[name] for name in settings["datasets"]],
        "replay" if replays else settings["schedule"],
        settings["steps"],
        settings["batch"],
        settings["seed"],
    )
