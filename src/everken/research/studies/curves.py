"""Accuracy against ways, against shots, and the first class's as others arrive."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from matplotlib.axes import Axes
from pydantic import Field, PositiveInt

from everken.errors import EverkenError
from everken.research.episodic.meta_testing import accuracies, first_class_accuracies, summary
from everken.research.episodic.wording import method_title
from everken.research.experiments import Experiment
from everken.research.reports.layout import new_plot, percent, plain, save_plot, table
from everken.research.runs.folder import Run
from everken.research.runs.records import Record
from everken.research.studies.extractors import Extractor, StudySettings, extractors, study_result
from everken.research.studies.reporting import each_study, study_note, subject

MTLR_NOTE = (
    "MTLR runs at the rate that is best for all classes together{rate}. At a very low rate each "
    "row becomes the sum of its class's examples, which later classes hardly disturb. A flat line "
    "then shows that MTLR has stopped discriminating, not that gradient descent does not forget."
)


class CurveSettings(StudySettings):
    points: Annotated[list[PositiveInt], Field(min_length=1)]
    """As far as the test classes allow."""


class AxisSettings(CurveSettings):
    axis: Literal["ways", "shots"]


def points_within(extractor: Extractor, axis: str, wanted: list[int]) -> list[int]:
    """The wanted numbers of `ways` or `shots` that the test classes can supply."""
    counts, shape = extractor.features.test.counts, extractor.test().sampler.shape
    most = {
        "ways": int((counts >= shape.shots + shape.queries).sum()),
        "shots": int(counts.topk(shape.ways).values[-1]) - shape.queries,
    }[axis]
    points = sorted({point for point in wanted if point <= most})
    if not points:
        raise EverkenError(f"the test classes allow at most {most} {axis}: lower the points")
    return points


def _along_axis(extractor: Extractor, settings: AxisSettings) -> Record:
    """Each method keeps the rate that was tuned once."""
    axis = settings.axis
    points = points_within(extractor, axis, settings.points)
    head = extractor.tune(extractor.own_head).head
    results = [accuracies(head, extractor.test(**{axis: point})) for point in points]
    return {"extractor": extractor.name, "points": points, **summary(torch.stack(results, 1))}


def _first_class(extractor: Extractor, settings: CurveSettings) -> Record:
    episodes = extractor.test()
    ways = episodes.sampler.shape.ways
    points = sorted({min(point, ways) for point in settings.points})
    tuned = extractor.tune(extractor.own_head)
    results = summary(first_class_accuracies(tuned.head, episodes, points))
    return {"extractor": extractor.name, "points": points, "tuned": tuned.choices, **results}


def _run(cell: Callable[[Extractor, Any], Record], run: Run) -> Record:
    studied = extractors(run)
    return study_result(run, studied, [partial(cell, one, run.settings) for one in studied])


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


def _first_class_section(record: Record, out: Path, number: int) -> str:
    parts = [curve_section(record, out, number, "The first class", "Classes seen")]
    for cell in record["cells"]:
        if cell["extractor"] == "mtlr":
            rate = f", {cell['tuned']['rate']:g}" if "tuned" in cell else ""
            parts.append(MTLR_NOTE.format(rate=rate))
    return "\n\n".join(parts)


def _axis_section(record: Record, out: Path, number: int) -> str:
    axis = record["settings"]["axis"]
    return curve_section(record, out, number, f"Accuracy against {axis}", axis.title())


WAYS_OR_SHOTS = Experiment(AxisSettings, partial(_run, _along_axis), each_study(_axis_section))
FIRST_CLASS = Experiment(
    CurveSettings, partial(_run, _first_class), each_study(_first_class_section)
)
