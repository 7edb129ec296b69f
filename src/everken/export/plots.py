"""What the report's plots show, in the coordinates of a square that runs from 0 to 1."""

import math
from typing import NamedTuple

from everken.inference.results import Evaluation

Ticks = list[tuple[float, str]]


class Point(NamedTuple):
    x: float
    y: float
    radius: float
    says: str


class Plot(NamedTuple):
    across: str
    up: str
    x_ticks: Ticks
    y_ticks: Ticks
    points: list[Point]
    line: list[tuple[float, float]]
    dashed: list[tuple[float, float]]


class _Percent:
    """An axis from a round share, no higher than `least`, up to 100%."""

    def __init__(self, least: float = 0.0) -> None:
        self.span = next(span for span in (0.05, 0.1, 0.25, 0.5, 1.0) if 1 - span <= least)
        self.ticks = [(n / 5, f"{1 - self.span * (1 - n / 5):.0%}") for n in range(6)]

    def __call__(self, share: float) -> float:
        return 1 - (1 - share) / self.span


def reliability(result: Evaluation) -> Plot:
    total, ticks = sum(one.count for one in result.reliability), _Percent().ticks
    points = [
        Point(
            one.confidence,
            one.accuracy,
            2.5 + 11 * (one.count / total) ** 0.5,
            f"{one.count} predictions: said {one.confidence:.1%}, right {one.accuracy:.1%}",
        )
        for one in result.reliability
    ]
    return Plot("Stated probability", "Accuracy", ticks, ticks, points, [], [(0, 0), (1, 1)])


def precision(result: Evaluation) -> Plot:
    required, own = result.required_precision, result.precision
    up = _Percent(
        min([required or 1, 1 if own is None else own, *(c.precision for c in result.cuts)])
    )
    points = []
    if own is not None:
        says = f"It answers {result.answered:.1%}, of which {own:.1%} are right"
        points.append(Point(result.answered, up(own), 5, says))
    line = [(cut.answered, up(cut.precision)) for cut in result.cuts]
    dashed = [(0.0, up(required)), (1.0, up(required))] if required else []
    return Plot("Share answered", "Precision", _Percent().ticks, up.ticks, points, line, dashed)


def learning(result: Evaluation) -> Plot:
    """Of at least two steps. Each doubling takes as much room."""
    steps = result.learning_curve
    up, most = _Percent(min(step.accuracy for step in steps)), steps[-1].shots
    points = [
        Point(
            math.log(step.shots, most),
            up(step.accuracy),
            4,
            f"{step.accuracy:.1%} with {step.examples:,} examples",
        )
        for step in steps
    ]
    ticks = [(point.x, f"{step.shots:,}") for point, step in zip(points, steps, strict=True)]
    line = [(point.x, point.y) for point in points]
    return Plot("Examples a class, at most", "Accuracy", ticks, up.ticks, points, line, [])
