"""Accuracy along an axis, a line for each method, with 95% intervals of the mean."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from everken.research.reports.layout import new_plot, percent, plain, save_plot, table
from everken.research.reports.wording import method_title, study_note, subject
from everken.research.runs.records import Record


def draw_curve(axes: Axes, points: Sequence[int], curve: Record, repeats: int, name: str) -> None:
    mean = 100 * np.array(curve["accuracy"])
    margin = 196 * np.array(curve["deviation"]) / repeats**0.5
    (line,) = axes.plot(points, mean, marker=".", label=name)
    axes.fill_between(points, mean - margin, mean + margin, color=line.get_color(), alpha=0.15)
    axes.set(ylabel="Accuracy, %", ylim=(0, 102))


def curve_section(record: Record, out: Path, number: int, heading: str, axis: str) -> str:
    cells, heading = record["cells"], f"{heading}: {subject(record)[0]}"
    figure, (axes,) = new_plot(width=7)
    names = {name: method_title(name, about) for name, about in record["extractors"].items()}
    repeats = len(record["seeds"]) if len(record["seeds"]) > 1 else record["settings"]["episodes"]
    for cell in cells:
        draw_curve(axes, cell["points"], cell, repeats, names[cell["extractor"]])
    points = cells[0]["points"]
    axes.set(xlabel=axis, xscale="log")
    axes.set_xticks(points, map(str, points))
    axes.minorticks_off()
    axes.set_title(heading, parse_math=False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    rows = [[names[cell["extractor"]], *map(percent, cell["accuracy"])] for cell in cells]
    return "\n\n".join(
        [
            f"## {plain(heading)}",
            table([axis, *points], rows),
            f"Accuracy, %. {study_note(record)} Bands are 95% intervals of the mean.",
            save_plot(figure, out, f"{record['recipe']}-{number}", heading),
        ]
    )
