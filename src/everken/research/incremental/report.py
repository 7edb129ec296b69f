"""For each class-incremental setting, a table of the methods and a plot of their stages."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from everken.research.reports.layout import hardware, new_plot, plain, save_plot, table
from everken.research.reports.seeds import over_seeds, seed_groups
from everken.research.runs.records import Record
from everken.research.settings import Values

FIGURES = {"accuracy": "Final", "mean": "Mean", "forgetting": "Forgetting"}
WITH_BASE = {"first_stage": "Base classes", "later_stages": "Later classes"}


def write_section(records: list[Record], out: Path) -> str:
    settings: dict[str, list[Record]] = {}
    for record in sorted(records, key=lambda record: record["settings"]["shots"] or np.inf):
        settings.setdefault(_setting(record), []).append(record)
    parts = [
        _part(text, alike, out, f"incremental-{number}")
        for number, (text, alike) in enumerate(settings.items(), 1)
    ]
    legend = (
        "Accuracy in per cent, ± the standard deviation over class orders. Final is after the last "
        "stage, and mean is over all stages. Forgetting is how far the earlier stages' classes "
        "have fallen from their best."
    )
    return "\n\n".join(["## Class-incremental learning", legend, *parts])


def _setting(record: Record) -> str:
    settings, sizes, split = record["settings"], record["stage_sizes"], _split(record)
    base = f", the first of {sizes[0]} base classes" if settings["base_classes"] else ""
    shots = f"{settings['shots']} a class from " if settings["shots"] else ""
    return (
        f"{record['source']} with {record['encoder']}: {sum(sizes)} classes in {len(sizes)} stages"
        f"{base}; {shots}{record['examples']['train']:,} training examples; "
        f"{record['examples'][split]:,} {split} examples"
    )


def _split(record: Record) -> str:
    return record["settings"].get("split", "test")


def listed(values: Values) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def method_rows(records: Sequence[Record]) -> list[tuple[str, str, list[Record]]]:
    """Best first: each method's name, its settings as given and as tuned, and its seeds' runs."""
    rows = []
    for runs in seed_groups(records):
        choices = dict.fromkeys(listed(run["given"] | run["tuned"]) for run in runs)
        rows.append((runs[0]["settings"]["method"], " or ".join(choices), runs))
    return sorted(rows, key=lambda row: -np.mean([run["accuracy"] for run in row[2]]))


def _part(heading: str, records: list[Record], out: Path, name: str) -> str:
    figures = FIGURES | (WITH_BASE if records[0]["settings"]["base_classes"] else {})
    figure, (axes,) = new_plot(width=7)
    rows, classes = [], list(accumulate(records[0]["stage_sizes"]))
    for method, choices, runs in method_rows(records):
        orders = [order for run in runs for order in run["orders"]]
        cells = [over_seeds([order[key] for order in orders]) for key in figures]
        rows.append([method, *cells, len(orders), len(runs[0]["trials"]), choices])
        curve = 100 * np.mean([order["curve"] for order in orders], axis=0)
        line = ".-" if len(rows) <= 10 else ".--"  # after ten, the colours come round again
        axes.plot(classes, curve, line, label=method.replace("$", r"\$"))
    axes.set(xlabel="Classes seen", ylabel="Accuracy on them, %")
    figure.legend(loc="outside right upper", frameon=False)
    return "\n\n".join(
        [
            f"### {plain(heading)}",
            table(["Method", *figures.values(), "Orders", "Trials", "Settings"], rows),
            save_plot(figure, out, name, "Accuracy after each stage"),
            plain(f"Run on {'; '.join(sorted(set(map(hardware, records))))}."),
        ]
    )
