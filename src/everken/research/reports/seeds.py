"""Runs that differ in their seed alone are reported together, as a mean and a deviation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from everken.research.reports.layout import percent
from everken.research.runs.records import Record, Settings, decides_outcome, flatten


def essentials(record: Record) -> Settings:
    """The settings that make it the experiment that it is."""
    flat = flatten(record["settings"])
    return {key: value for key, value in flat.items() if key != "seed" and decides_outcome(key)}


def seed_groups(
    records: Sequence[Record],
    experiment: Callable[[Record], Settings] = essentials,
    seed: Callable[[Record], int] = lambda record: record["settings"]["seed"],
) -> list[list[Record]]:
    """Each experiment's records, by rising seed. A seed that was given twice counts once."""
    groups: dict[str, dict[int, Record]] = {}
    for record in records:
        group = groups.setdefault(repr(sorted(experiment(record).items())), {})
        group.setdefault(seed(record), record)
    return [[group[number] for number in sorted(group)] for group in groups.values()]


def over_seeds(shares: Sequence[float] | np.ndarray) -> str:
    """The mean in per cent, ± the sample standard deviation if there are several."""
    deviation = float(np.std(shares, ddof=1)) if len(shares) > 1 else None
    return percent(float(np.mean(shares)), deviation)


def seed_list(records: Sequence[Record]) -> str:
    return ", ".join(str(record["settings"]["seed"]) for record in records)


def pool_studies(records: Sequence[Record]) -> list[Record]:
    """Studies of extractors, each with its `seeds`. Several make `deviation` the one over seeds."""
    pooled = []
    for group in seed_groups(records, _study, _study_seed):
        first = group[0] | {"seeds": [_study_seed(record) for record in group]}
        if len(group) > 1:
            cells = zip(*(record["cells"] for record in group), strict=True)
            first["cells"] = [same[0] | _spread([c["accuracy"] for c in same]) for same in cells]
        pooled.append(first)
    return pooled


def _study(record: Record) -> Settings:
    about = flatten(record["extractors"]) | essentials(record) | {"scale": record["scale"]}
    return {key: value for key, value in about.items() if not key.endswith(".seed")}


def _study_seed(record: Record) -> int:
    return next(iter(record["extractors"].values())).get("seed", 0)


def _spread(accuracies: list[Any]) -> Record:
    values = np.array(accuracies)
    return {"accuracy": values.mean(0).tolist(), "deviation": values.std(0, ddof=1).tolist()}
