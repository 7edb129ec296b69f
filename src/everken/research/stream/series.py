"""Stream runs as the rows of a table or the lines of a plot: named, and pooled over seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from everken.research.reports.layout import hardware
from everken.research.reports.seeds import essentials, over_seeds, seed_groups
from everken.research.runs.records import Record
from everken.research.stream.learners import find_method

METHODS = {
    "toe": "TOE",
    "tfs": "TFS",
    "ftml": "FTML",
    "osml": "OSML",
    "dpmm": "DPMM",
    "osaka": "OSAKA",
    "bomvi": "BOMVI",
    "bomvi-stiff": "BOMVI, stiff",
    "vc-bml": "VC-BML",
    "algorithm-1": "VC-BML, Algorithm 1",
    "ensemble": "Ensemble",
    "experts": "Experts",
}
DATASETS = {
    "omniglot-1100": "Omniglot",
    "cifar-fs": "CIFAR-FS",
    "mini-imagenet": "miniImageNet",
    "flowers102": "Flowers",
}
RECIPES = {
    "experts-matched": "matched",
    "stream-mixture": "mixture",
    "stream-mixture-told": "mixture",
}


@dataclass(frozen=True)
class Series:
    """Runs that differ in their seed alone."""

    label: str
    runs: list[Record]

    @property
    def settings(self) -> Record:
        settings: Record = self.runs[0]["settings"]
        return settings

    @property
    def seconds(self) -> float:
        """The mean training time. Records round it to a tenth, and a log scale cannot show 0."""
        return max(float(self.mean(lambda run: run["seconds"])), 0.1)

    def mean(self, figure: Callable[[Record], Any]) -> Any:
        return np.mean([figure(run) for run in self.runs], axis=0)

    def cells(self, figures: Callable[[Record], Sequence[float]]) -> list[str]:
        """Each of a run's `figures` in per cent, as its mean and deviation over the seeds."""
        return [over_seeds(column) for column in np.array([figures(run) for run in self.runs]).T]


def dataset_label(name: str) -> str:
    return DATASETS.get(name, name)


def pooled(runs: Sequence[Record], labels: Sequence[str] | None = None) -> list[Series]:
    """Without `labels`, a series is named by its method and what sets it apart from its kin."""
    runs = [_with_later_settings(run, runs) for run in runs]
    groups = seed_groups(runs)
    if labels:
        return [Series(labels[runs.index(group[0])], group) for group in groups]
    firsts = [group[0] for group in groups]
    series = [Series(_label(group[0], firsts), group) for group in groups]
    order = {method: place for place, method in enumerate(METHODS)}
    return sorted(series, key=lambda one: (order.get(one.settings["method"], -1), one.label))


def leaders(run: Record) -> list[tuple[int, float]]:
    """For each turn, the component with most of its responsibility, from 1, and that share."""
    count = max(map(len, run["shares"]))
    bins = np.array([shares + [0.0] * (count - len(shares)) for shares in run["shares"]])
    turns = [part.mean(0) for part in np.array_split(bins, len(run["settings"]["datasets"]))]
    return [(int(turn.argmax()) + 1, float(turn.max())) for turn in turns]


def family(run: Record) -> str:
    """The name of a run's method, or of the packaged variant of it."""
    settings = run["settings"]
    method, members = settings["method"], settings.get("components", 1)
    parts = [METHODS.get(method, method)]
    if method in ("ftml", "bomvi") and members > 1:
        return f"{parts[0]}, ensemble of {members}"
    if method == "experts" and settings.get("normalise_by", "training") == "training":
        parts.append("frozen batch norm")
    if run["recipe"] in RECIPES:
        parts.append(RECIPES[run["recipe"]])
    if settings.get("grow"):
        parts.append("growing")
    # What a run is told of the stream is named even with no other run to set it apart from.
    if settings.get("told_sticks"):
        parts.append("told the data set")
    if settings.get("stick_weights") == "expected":
        parts.append("E π")
    if rates := settings.get("outer_rates"):
        parts.append(f"at {' then '.join(f'{rate:g}' for rate in rates)}")
    if settings.get("gate") == "boundaries":
        parts.append("given boundaries")
    return ", ".join(parts)


def machines(group: Sequence[Series]) -> list[str]:
    """With the precision, since a virtual machine may give several processors one name."""
    runs = [run for series in group for run in series.runs]
    return sorted({f"{hardware(r)}, {r['learner']['precision']}" for r in runs})


def swept_setting(runs: Sequence[Record]) -> str | None:
    """The setting in which three or more runs differ, if there is just one."""
    first, *others = map(essentials, runs)
    keys = {key for other in others for key in first | other if first.get(key) != other.get(key)}
    return keys.pop() if len(runs) >= 3 and len(keys) == 1 else None


def _with_later_settings(run: Record, runs: Sequence[Record]) -> Record:
    """A run from before a setting existed had its default, as it would on resuming."""
    method = run["settings"]["method"]
    if method not in METHODS:  # a report never runs the file that a record names
        return run
    named = {key for other in runs if family(other) == family(run) for key in other["settings"]}
    fields = find_method(method).settings_type.model_fields
    later = {key: fields[key].default for key in named & fields.keys() - run["learner"].keys()}
    return run | {"settings": later | run["settings"]}


def _label(run: Record, runs: Sequence[Record]) -> str:
    # Second-order gradients take far longer, so they are named even where every run has them.
    name = f"{family(run)}, second order" if run["learner"].get("second_order") else family(run)
    related = [other for other in runs if family(other) == family(run)]
    own, *kin = (
        {key: value for key, value in essentials(one).items() if key != "second_order"}
        for one in (run, *related)
    )
    if (swept := swept_setting(related)) in own:
        return f"{name}, {swept}={own[swept]}"
    # The largest mixture's settings go unnamed. Among equals, the most usual ones do.
    usual = max(kin, key=lambda one: (one.get("components", 0), _shared(one, kin), -len(one)))
    apart = [f"{key}={value}" for key, value in own.items() if usual.get(key) != value]
    apart += [f"default {key}" for key in usual if key not in own]
    return ", ".join([name, *apart])


def _shared(one: Record, kin: Sequence[Record]) -> int:
    others = [other for other in kin if other is not one]
    return sum(other.get(key) == value for other in others for key, value in one.items())
