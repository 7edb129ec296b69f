"""The kinds of experiment. A recipe names one, and all else finds it here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from everken.registry import unknown
from everken.research.settings import CommonSettings, Settings

Record = dict[str, Any]

# Under everken.research. Each is imported only when it is used.
EXPERIMENTS = {
    "episodic": "episodic.run:EXPERIMENT",
    "stream": "stream.run:EXPERIMENT",
    "incremental": "incremental.run:EXPERIMENT",
    "few-shot": "few_shot.run:EXPERIMENT",
    "compare": "studies.comparisons:EPISODIC",
    "stream_study": "studies.comparisons:STREAM",
    "extractors": "studies.heads:EXPERIMENT",
    "priors": "studies.priors:EXPERIMENT",
    "rates": "studies.rates:EXPERIMENT",
    "sweep": "studies.curves:WAYS_OR_SHOTS",
    "forgetting": "studies.curves:FIRST_CLASS",
    "toy": "studies.toy:EXPERIMENT",
}


@dataclass(frozen=True)
class Toy:
    """The problem that `check_learner` sets a protocol's methods. It needs no data."""

    recipe: str
    learnt: Callable[[Record, Record], bool]
    """Whether the longer run's result shows learning, beside the brief one's."""
    by_order: Callable[[Any], Sequence[float]]
    """A finished `Run`'s accuracy on queries in order of class, and on the same ones shuffled."""
    brief: Sequence[str]
    """Overrides for a run of a few steps, at least four."""
    longer: Sequence[str] = ()
    """Overrides for a run in which any sound method learns."""


@dataclass(frozen=True)
class Experiment:
    settings: type[CommonSettings]
    run: Callable[[Any], Record]
    """From a `Run` to its figures, `accuracy` among them."""
    report: Callable[[list[Record], Path], str]
    """From results, and a folder for plots, to a section in Markdown."""
    methods: Callable[[str], Any] | None = None
    """From a method's name or file to the method, which has a `settings_type`."""
    method_settings: type[Settings] = Settings
    """What a recipe may set for every method, even one that has no such setting."""
    toy: Toy | None = None
    scheduled: Callable[[Any], Record] | None = None
    """From a `Run` to the settings that it takes from a schedule, each as a list."""


def find_experiment(name: str) -> Experiment:
    if name not in EXPERIMENTS:
        raise unknown("experiment", name, EXPERIMENTS)
    return resolve_name(f"everken.research.{EXPERIMENTS[name]}")
