"""Accuracy against processor time, from whole streams of several lengths.

A point part-way through one run would not do: it has yet to meet some of the data sets.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np

from everken.research.reports.layout import percent, plain, table
from everken.research.reports.seeds import essentials, seed_list
from everken.research.stream import plots
from everken.research.stream.series import Series, machines, pooled

SAME_TEST = ("datasets", "schedule", "wide", "split", "test_tasks", "ways", "shots", "size")


@dataclass(frozen=True)
class Curve:
    """Final accuracy by rising training time. Between two runs it is linear in the time's log."""

    seconds: np.ndarray
    accuracy: np.ndarray

    def accuracy_at(self, seconds: float) -> float | None:
        """None outside the times that were run."""
        if not self.seconds[0] <= seconds <= self.seconds[-1]:
            return None
        return float(np.interp(np.log(seconds), np.log(self.seconds), self.accuracy))

    def seconds_to(self, accuracy: float) -> float | None:
        """When it first gets there: the shortest run's time if even that does, or None if never."""
        reached = np.flatnonzero(self.accuracy >= accuracy)
        if not len(reached):
            return None
        if reached[0] == 0:
            return float(self.seconds[0])
        around = slice(reached[0] - 1, reached[0] + 1)
        logs = np.log(self.seconds[around])
        return float(np.exp(np.interp(accuracy, self.accuracy[around], logs)))


def section(everything: Sequence[Series], out: Path, name: str) -> str:
    """Left out unless some runs differ in `steps` alone, and all share a test and a machine."""
    methods = by_length(everything)
    tests = {repr([series.settings[key] for key in SAME_TEST]) for series in everything}
    several = any(len(lengths) > 1 for lengths in methods.values())
    if not several or len(tests) > 1 or len(machines(everything)) > 1:
        return ""
    rows = [
        [
            label,
            series.settings["steps"],
            f"{series.seconds:.0f}",
            *series.cells(lambda run: [run["accuracy"]]),
            seed_list(series.runs),
        ]
        for label, lengths in methods.items()
        for series in lengths
    ]
    parts = [
        "## Accuracy against training time",
        f"Each row is a whole stream. {plain(machines(everything)[0])}.",
        table(["", "Steps for each data set", "Training, s", "Final mean, %", "Seeds"], rows),
        plots.time_curves(methods, out, name),
        _comparisons({label: _curve(lengths) for label, lengths in methods.items()}),
    ]
    return "\n\n".join(filter(None, parts))


def by_length(everything: Sequence[Series]) -> dict[str, list[Series]]:
    """Each method's series, which differ in `steps` alone, shortest first."""
    groups: dict[str, list[Series]] = {}
    for series in sorted(everything, key=lambda series: series.settings["steps"]):
        others = essentials(series.runs[0]) | {"steps": 0}
        groups.setdefault(repr(sorted(others.items())), []).append(series)
    firsts = [
        lengths[0].runs[0] | {"settings": lengths[0].settings | {"steps": 0}, "lengths": lengths}
        for lengths in groups.values()
    ]
    return {named.label: named.runs[0]["lengths"] for named in pooled(firsts)}


def _curve(lengths: Sequence[Series]) -> Curve:
    points = [(series.seconds, series.mean(lambda run: run["accuracy"])) for series in lengths]
    return Curve(*np.array(sorted(points)).T)


def _comparisons(curves: dict[str, Curve]) -> str:
    rows = []
    for (label, curve), (other, against) in permutations(curves.items(), 2):
        seconds, accuracy = against.seconds[-1], against.accuracy[-1]
        level, needed = curve.accuracy_at(seconds), curve.seconds_to(accuracy)
        lead = "not run" if level is None else percent(level - accuracy)
        share = "not reached" if needed is None else percent(needed / seconds)
        rows.append([label, other, lead, "at most " * bool(needed == curve.seconds[0]) + share])
    header = ["", "Against the longest run of", "Lead at its time, points", "Time to equal it, %"]
    note = "Between two lengths, accuracy is interpolated in the logarithm of the time."
    return f"{table(header, rows)}\n\n{note}" if rows else ""
