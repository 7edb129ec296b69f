"""Heads alone on random Gaussian classes (Figure 2), each class trained to the same threshold."""

from functools import partial
from pathlib import Path
from typing import Annotated

import torch
from matplotlib.ticker import MaxNLocator
from pydantic import Field, PositiveInt
from torch import Tensor

from everken.maths.gamma import Prior
from everken.nets.episode_loss import EpisodeHead
from everken.research.compute.randomness import generator
from everken.research.episodic.heads import Options
from everken.research.episodic.meta_testing import share_right, summary
from everken.research.episodic.methods import find_episode_head
from everken.research.episodic.wording import title
from everken.research.experiments import Experiment
from everken.research.reports.layout import hardware, new_plot, percent, save_plot, table
from everken.research.runs.folder import Run
from everken.research.runs.records import Record
from everken.research.settings import CommonSettings
from everken.research.studies.curves import draw_curve
from everken.research.studies.extractors import Heads, work_through

# The Gamma that each class's precisions are drawn from, which the generative heads are told.
PRECISIONS = Prior(4.0, 1.0)


class ToySettings(CommonSettings):
    seed: int
    heads: Heads
    datasets: PositiveInt
    classes: PositiveInt
    features: PositiveInt
    shots: PositiveInt
    queries: PositiveInt
    rates: Annotated[list[float], Field(min_length=1)]
    """Each is used for all heads in turn."""
    threshold: float
    """The accuracy to reach on the newest class's validation examples."""
    epochs: PositiveInt
    """For each class, at most."""


def draw_classes(settings: ToySettings, number: int) -> list[Tensor]:
    """One data set's training, validation and test examples, each [1, C, K, D]."""
    rng = generator(settings.seed, "toy", number)
    shape = (1, settings.classes, 1, settings.features)
    means = torch.randn(shape, generator=rng)
    exponentials = -torch.rand(int(PRECISIONS.shape), *shape, generator=rng).log()
    spreads = (exponentials.sum(0) / PRECISIONS.rate).rsqrt()
    counts = [settings.shots, settings.queries, settings.queries]
    noise = torch.randn(1, shape[1], sum(counts), shape[3], generator=rng)
    return list((means + spreads * noise).split(counts, dim=2))


def follow_stream(
    head: EpisodeHead, most_epochs: int, threshold: float, parts: list[Tensor]
) -> Tensor:
    """After each class [C, 3]: accuracy on all classes so far, on the first, and epochs taken."""
    train, validation, test = parts
    state, rows = head.init(train.shape[1], train), []

    def accuracy(z: Tensor, label: int, seen: int) -> float:
        return float(share_right(head.logits(state, z[:, label])[..., :seen], label))

    for label in range(train.shape[1]):
        epochs = 0
        while epochs < most_epochs:
            head.update(state, train[:, label : label + 1], label)
            epochs += 1
            if accuracy(validation, label, label + 1) >= threshold:
                break
        logits = head.logits(state, test[:, : label + 1].flatten(1, 2))[..., : label + 1]
        labels = torch.arange(label + 1).repeat_interleave(test.shape[2])
        rows.append([float(share_right(logits, labels)), accuracy(test, 0, label + 1), epochs])
    return torch.tensor(rows, dtype=torch.float64)


def _cell(settings: ToySettings, name: str, rate: float) -> Record:
    kind = find_episode_head(name)
    head = kind.build(Options(prior=PRECISIONS, rate=rate))
    follow = partial(follow_stream, head, settings.epochs if kind.rates else 1)
    numbers = range(settings.datasets)
    curves = torch.stack([follow(settings.threshold, draw_classes(settings, n)) for n in numbers])
    return {
        "head": name,
        "rate": rate,
        **summary(curves[..., 0]),
        "first_class": summary(curves[..., 1]),
        "epochs": round(float(curves[..., 2].mean()), 1),
    }


def run_experiment(run: Run[ToySettings]) -> Record:
    heads, rates = run.settings.heads, run.settings.rates
    cells = work_through(run, [partial(_cell, run.settings, h, r) for r in rates for h in heads])
    return {"accuracy": cells[0]["accuracy"][-1], "cells": cells}


def _section(record: Record, rate: float, out: Path, number: int) -> str:
    settings, rows = record["settings"], []
    figure, panels = new_plot(2, width=3.75)
    points = range(1, settings["classes"] + 1)
    for cell in (cell for cell in record["cells"] if cell["rate"] == rate):
        curves = cell, cell["first_class"]
        for axes, curve in zip(panels, curves, strict=True):
            draw_curve(axes, points, curve, settings["datasets"], title(cell["head"]))
        finals = [percent(curve["accuracy"][-1], curve["deviation"][-1]) for curve in curves]
        rows.append([title(cell["head"]), *finals, cell["epochs"]])
    for axes, name in zip(panels, ("All classes so far", "The first class"), strict=True):
        axes.set(xlabel="Classes seen", title=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    note = (
        f"After {settings['classes']} classes; ± is the deviation over {settings['datasets']} data "
        f"sets, and bands are 95% intervals. Seed {settings['seed']}; {hardware(record)}."
    )
    return "\n\n".join(
        [
            f"## Heads on {settings['features']}-dimensional toy classes, at rate {rate:g}",
            table(["Head", "All classes, %", "First class, %", "Epochs a class"], rows),
            note,
            save_plot(figure, out, f"toy-{number}", "Heads on toy classes"),
        ]
    )


def write_section(records: list[Record], out: Path) -> str:
    parts = [(record, rate) for record in records for rate in record["settings"]["rates"]]
    return "\n\n".join(_section(*part, out, number) for number, part in enumerate(parts, 1))


EXPERIMENT = Experiment(ToySettings, run_experiment, write_section)
