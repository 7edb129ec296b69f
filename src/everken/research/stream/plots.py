"""The plots of stream runs. Each function writes one and returns the Markdown that shows it.

All are as wide as a page of the docs, so that their text is shown at its own size.
"""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from everken.research.reports.layout import bar_plot, new_plot, save_plot
from everken.research.stream.series import Series, dataset_label, family, machines, swept_setting

WIDTH = 7.5  # inches
MARKERS = "osD^v"


def _literal(text: str) -> str:
    return text.replace("$", r"\$")  # or matplotlib would read a folder's name as mathematics


def _mark_turns(axes: Axes, series: Series) -> None:
    """Divide the turns, and number them."""
    turns, steps = len(series.settings["datasets"]), series.settings["steps"]
    if series.settings["schedule"] != "joint":
        axes.set_xticks((np.arange(turns) + 0.5) * steps, map(str, range(1, turns + 1)))
        axes.tick_params(axis="x", length=0)
        for turn in range(1, turns):
            axes.axvline(turn * steps, color="0.75", linewidth=0.8)


def _panels(group: Sequence[Series], height: float) -> tuple[Figure, list[Axes]]:
    """A panel for each series, under its label."""
    columns = min(3, len(group))
    rows = math.ceil(len(group) / columns)
    figure = Figure(figsize=(WIDTH, height * rows + 0.9), layout="constrained")
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(len(group))]
    for series, axes in zip(group, panels, strict=True):
        axes.set_title(textwrap.fill(_literal(series.label), 78 // columns), fontsize=10)
        _mark_turns(axes, series)
    settings = group[0].settings
    turns = [f"{n} {dataset_label(name)}" for n, name in enumerate(settings["datasets"], 1)]
    axis = "Step" if settings["schedule"] == "joint" else f"Training on {', '.join(turns)}"
    figure.supxlabel(textwrap.fill(_literal(axis), 80), fontsize=10)
    return figure, panels


def final_means(
    group: Sequence[Series], published: Sequence[float | None], out: Path, name: str
) -> str:
    if len(group) < 2:
        return ""
    labels = [textwrap.fill(series.label, 42) for series in group]
    means = [100 * series.mean(lambda run: run["accuracy"]) for series in group]
    heading = "Mean accuracy at the end"
    return save_plot(bar_plot(labels, means, published, heading), out, f"{name}-final", heading)


def curves(group: Sequence[Series], out: Path, name: str) -> str:
    """A panel for each series, with a line for each data set."""
    datasets = dict.fromkeys(group[0].settings["datasets"])
    figure, panels = _panels(group, 1.9)
    for series, axes in zip(group, panels, strict=True):
        axes.sharey(panels[0])
        steps = [point["step"] for point in series.runs[0]["curve"]]
        accuracy = series.mean(lambda run: [point["accuracy"] for point in run["curve"]])
        for dataset, line in zip(datasets, accuracy.T, strict=True):
            axes.plot(steps, 100 * line, label=_literal(dataset_label(dataset)))
        axes.grid(axis="y", alpha=0.25)
    figure.supylabel("Accuracy, %", fontsize=10)
    lines = panels[0].get_legend_handles_labels()
    figure.legend(*lines, title="Tested on", loc="outside upper center", ncols=4, frameon=False)
    return save_plot(figure, out, f"{name}-curves", "Accuracy on each data set during training")


def against_time(group: Sequence[Series], out: Path, name: str) -> str:
    """Left out for a lone series, and for runs timed on different machines or precisions."""
    if len(group) < 2 or len(machines(group)) > 1:
        return ""
    figure, (axes,) = new_plot(width=WIDTH)
    figure.set_figheight(3.5 + 0.17 * len(group))
    for place, series in enumerate(group):
        accuracy = series.mean(lambda run: run["accuracy"])
        label = textwrap.fill(_literal(series.label), 40)
        marker = MARKERS[place // 10 % len(MARKERS)]  # the colours repeat after ten
        axes.plot(series.seconds, 100 * accuracy, marker, markersize=8, label=label)
    return _save_timed(figure, axes, out, f"{name}-time")


def time_curves(curves: Mapping[str, Sequence[Series]], out: Path, name: str) -> str:
    """A line through each method's runs of several lengths, with a dash for each seed."""
    figure, (axes,) = new_plot(width=WIDTH)
    for place, (label, lengths) in enumerate(curves.items()):
        means = [100 * series.mean(lambda run: run["accuracy"]) for series in lengths]
        colour, label = f"C{place}", textwrap.fill(_literal(label), 40)
        axes.plot([series.seconds for series in lengths], means, "o-", color=colour, label=label)
        for series in lengths:
            seeds = [100 * run["accuracy"] for run in series.runs]
            axes.plot([series.seconds] * len(seeds), seeds, "_", color=colour)
    return _save_timed(figure, axes, out, f"{name}-time-curves")


def _save_timed(figure: Figure, axes: Axes, out: Path, name: str) -> str:
    axes.set(xscale="log", xlabel="Training, s (core-seconds on a CPU)", ylabel="Final mean, %")
    axes.xaxis.set_major_formatter(LogFormatter())
    axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return save_plot(figure, out, name, "Accuracy against training time")


def responsibilities(group: Sequence[Series], out: Path, name: str) -> str:
    """A heat map for each mixture, from its first seed."""
    mixtures = [s for s in group if any(len(shares) > 1 for shares in s.runs[0]["shares"])]
    if not mixtures:
        return ""
    figure, panels = _panels(mixtures, 1.9)
    for series, axes in zip(mixtures, panels, strict=True):
        bins = series.runs[0]["shares"]
        count = max(map(len, bins))
        shares = np.array([shares + [0.0] * (count - len(shares)) for shares in bins]).T
        extent = (0, series.runs[0]["curve"][-1]["step"], count + 0.5, 0.5)
        image = axes.imshow(
            shares, "Blues", vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="nearest"
        )
        axes.set(yticks=range(1, count + 1))
    figure.supylabel("Component", fontsize=10)
    figure.colorbar(image, ax=panels, label="Responsibility")
    return save_plot(figure, out, f"{name}-responsibilities", "Responsibilities during training")


def sweep(group: Sequence[Series], out: Path, name: str, key: str | None = None) -> str:
    """Final accuracy against one setting of the most usual method. Others are level lines."""
    families = [family(series.runs[0]) for series in group]
    method = max(families, key=families.count)
    swept = [series for series in group if family(series.runs[0]) == method]
    key = key or swept_setting([series.runs[0] for series in swept])
    if not key or not all(type(s.runs[0]["learner"].get(key)) in (int, float) for s in swept):
        return ""
    swept.sort(key=lambda series: series.runs[0]["learner"][key])
    values = [series.runs[0]["learner"][key] for series in swept]
    means = [100 * series.mean(lambda run: run["accuracy"]) for series in swept]
    figure, (axes,) = new_plot(width=WIDTH)
    axes.plot(values, means, marker="o", label=method)
    for value, series in zip(values, swept, strict=True):
        seeds = [100 * run["accuracy"] for run in series.runs]
        axes.plot([value] * len(seeds), seeds, "_", color="C0")
    for place, series in enumerate([s for s in group if s not in swept], 1):
        level = 100 * series.mean(lambda run: run["accuracy"])
        axes.axhline(level, color=f"C{place}", linestyle="--", label=_literal(series.label))
    wide = min(values) > 0 and max(values) >= 100 * min(values)
    axes.set(xscale="log" if wide else "linear", xlabel=key, ylabel="Final mean, %")
    if not wide:
        axes.set_xticks(values)
    axes.legend(frameon=False)
    return save_plot(figure, out, f"{name}-sweep", f"Final accuracy against {key}")
