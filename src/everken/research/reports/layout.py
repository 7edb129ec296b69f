"""Markdown tables and plots, alike in every report."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from everken.research.runs.records import Record


def plain(text: object) -> str:
    """Text that Markdown will show as it is."""
    return re.sub(r"([\\|`*<>\[\]])", r"\\\1", " ".join(str(text).split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [[plain(cell) for cell in row] for row in [header, ["---"] * len(header), *rows]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def percent(share: float, spread: float | None = None) -> str:
    return f"{100 * share:z.1f}" + ("" if spread is None else f" ± {100 * spread:.1f}")


def hardware(record: Record) -> str:
    machine = record["hardware"]
    if machine["gpu"]:
        return f"{machine['ranks']} × {machine['gpu']}"
    cores = machine["threads"] * machine["ranks"]
    return f"{machine['processor']}, {cores} core{'s' * (cores > 1)}"


def new_plot(panels: int = 1, width: float = 5.5) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * panels, 3.8), layout="constrained")
    axes = list(figure.subplots(1, panels, squeeze=False)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure, axes


def bar_plot(
    labels: Sequence[str], ours: Sequence[float], published: Sequence[float | None], heading: str
) -> Figure:
    """Accuracies in per cent as bars, each with its published figure, if it has one."""
    figure, (axes,) = new_plot(width=7)
    lines = max(label.count("\n") for label in labels) + 1
    figure.set_figheight(1.4 + (0.12 + 0.16 * lines) * len(labels))
    axes.barh(range(len(labels)), ours, color="#6b9bd1", label="everken")
    if known := [(value, row) for row, value in enumerate(published) if value is not None]:
        axes.plot(*zip(*known, strict=True), "D", color="#c2410c", label="published")
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.invert_yaxis()
    axes.set(xlabel="Accuracy, %", xlim=(0, 100))
    axes.set_title(heading, parse_math=False)
    figure.legend(loc="outside lower right", ncols=2, frameon=False)
    return figure


def save_plot(figure: Figure, out: Path, name: str, caption: str) -> str:
    """Write `name`.png into `out`, and return the Markdown that shows it."""
    file = re.sub(r"[^\w.-]+", "-", name) + ".png"
    figure.savefig(out / file, dpi=110, metadata={"Software": None})
    return f"![{plain(caption)}]({file})"
