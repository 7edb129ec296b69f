"""Runs that differ in their seed alone are reported together, as a mean and a deviation."""

from collections.abc import Callable, Sequence

import numpy as np

from everken.research.reports.layout import percent
from everken.research.runs.records import Record, decides_outcome
from everken.research.settings import Values, flatten


def essentials(record: Record) -> Values:
    """The settings that make it the experiment that it is."""
    flat = flatten(record["settings"])
    return {key: value for key, value in flat.items() if key != "seed" and decides_outcome(key)}


def seed_groups(
    records: Sequence[Record],
    experiment: Callable[[Record], Values] = essentials,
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
