"""Figure 2: heads on toy classes."""

from pathlib import Path

from matplotlib.ticker import MaxNLocator

from everken.research.reports.curves import draw_curve
from everken.research.reports.layout import hardware, new_plot, percent, save_plot, table
from everken.research.reports.wording import title
from everken.research.runs.records import Record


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
