"""Tables and plots of methods on a stream, with the VC-BML supplement's figures beside them."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from everken.research.reports.layout import percent, plain, table
from everken.research.reports.seeds import seed_list
from everken.research.runs.records import Record
from everken.research.stream import plots, timing
from everken.research.stream.series import (
    DATASETS,
    METHODS,
    Series,
    dataset_label,
    family,
    leaders,
    machines,
    pooled,
)

# The supplement's Table 3: the mean over the four data sets after each one's turn.
# It prints 63.06 for BOMVI's first, whose four entries average 62.14.
PUBLISHED = {
    "toe": (59.64, 71.94, 68.64, 64.57),
    "tfs": (59.56, 73.83, 71.99, 65.50),
    "ftml": (58.40, 73.20, 71.91, 65.46),
    "osml": (57.10, 74.83, 75.79, 70.89),
    "dpmm": (58.45, 72.71, 73.51, 70.09),
    "osaka": (59.46, 73.12, 74.61, 67.18),
    "bomvi": (62.14, 74.71, 75.80, 76.56),
    "vc-bml": (64.06, 78.67, 79.25, 79.37),
}


def write_section(records: Sequence[Record], out: Path) -> str:
    return describe(pooled(records), out, "stream")


def describe(everything: Sequence[Series], out: Path, name: str, swept: str | None = None) -> str:
    """A section for each stream. Strict and open protocols are never in one table."""
    groups: dict[str, list[Series]] = {}
    for series in everything:
        groups.setdefault(_title(series), []).append(series)
    sections = [
        _section(title, group, out, f"{name}-{place}" if len(groups) > 1 else name, swept)
        for place, (title, group) in enumerate(groups.items(), 1)
    ]
    return "\n\n".join(filter(None, [timing.section(everything, out, name), *sections]))


def _title(series: Series) -> str:
    settings = series.settings
    order = ", ".join(map(dataset_label, settings["datasets"]))
    protocol = "open" if settings["wide"]["ways"] else "strict"
    return (
        f"{order} ({settings['schedule']}; {protocol} protocol; {series.runs[0]['scale']} scale, "
        f"{settings['steps']} steps each; {settings['test_tasks']} {settings['split']} tasks each)"
    )


def _section(title: str, group: Sequence[Series], out: Path, name: str, swept: str | None) -> str:
    run_on = plain("; ".join(machines(group)))
    settings = group[0].settings
    widest = max(run["interval"] for series in group for run in series.runs)
    parts = [
        f"## {plain(title)}",
        "Accuracy in %; with several seeds, the mean ± the deviation over them. One run's mean has "
        f"a 95% interval over tasks of at most ±{percent(widest)}. {run_on}. "
        "Published means come from the paper's full scale and its own copies of the data.",
        _final(group),
        plots.final_means(group, [_published(series, -1) for series in group], out, name),
        plots.sweep(group, out, name, swept),
        plots.curves(group, out, name),
        plots.against_time(group, out, name),
        _changes(group),
        _mixtures(group),
        plots.responsibilities(group, out, name),
        _boundaries(group),
        _all_classes(group),
        "### After each turn",
        f"Before the end, a data set has {settings['turn_tasks']} tasks when its own turn "
        f"ends and {settings['monitor_tasks']} otherwise, as on the curves.",
        _by_turn(group),
    ]
    return "\n\n".join(part for part in parts if part)


def _published(series: Series, turn: int) -> float | None:
    settings = series.settings
    same_stream = settings["datasets"] == list(DATASETS) and settings["schedule"] == "sequence"
    same_method = family(series.runs[0]) == METHODS.get(settings["method"]) and (
        settings["method"] != "vc-bml" or settings["components"] == 6
    )
    figures = PUBLISHED.get(settings["method"]) if same_stream and same_method else None
    return figures[turn] if figures else None


def _turn(series: Series, turn: int) -> list[str]:
    """Each data set's accuracy, their mean, and the published mean."""

    def figures(run: Record) -> list[float]:
        return [mean for mean, _ in [*run["turns"][turn].values(), run["turn_means"][turn]]]

    published = _published(series, turn)
    return [*series.cells(figures), "" if published is None else f"{published:.1f}"]


def _columns(group: Sequence[Series]) -> list[str]:
    return [*map(dataset_label, group[0].runs[0]["turns"][-1]), "Mean", "Published mean"]


def _final(group: Sequence[Series]) -> str:
    rows = [
        [
            series.label,
            *_turn(series, -1),
            *series.cells(lambda run: [fmean(run["curve"][0]["accuracy"])]),
            seed_list(series.runs),
            f"{series.mean(lambda run: run['seconds']):.0f}",
        ]
        for series in group
    ]
    return table(["", *_columns(group), "Untrained mean", "Seeds", "Training, s"], rows)


def _by_turn(group: Sequence[Series]) -> str:
    rows = [
        [dataset_label(dataset), series.label, *_turn(series, turn)]
        for turn, dataset in enumerate(group[0].settings["datasets"])
        for series in group
    ]
    return table(["After", "", *_columns(group)], rows)


def _changes(group: Sequence[Series]) -> str:
    first = group[0].runs[0]
    if not first["forgetting"] or first["settings"]["schedule"] == "joint":
        return ""
    lost, ahead = first["forgetting"], first["forward_transfer"]
    header = [
        *(f"Lost on {dataset_label(name)}" for name in lost),
        *(f"Ahead on {dataset_label(name)}" for name in ahead),
    ]

    def changes(run: Record) -> list[list[float]]:
        return [*run["forgetting"].values(), *run["forward_transfer"].values()]

    def row(series: Series) -> list[str]:
        means = series.cells(lambda run: [mean for mean, _ in changes(run)])
        intervals = series.mean(changes)[:, 1]
        return [f"{mean} (±{percent(half)})" for mean, half in zip(means, intervals, strict=True)]

    return (
        "### Forgetting and forward transfer\n\n"
        "*Lost*: the drop, in points, from the end of a data set's turn to the end of the stream. "
        "*Ahead*: points over the untrained learner when its turn begins, on the same "
        f"{first['settings']['monitor_tasks']} tasks. *Lost* compares the same "
        f"{_tasks_after_turn(group)} tasks. In brackets is one run's 95% interval over tasks.\n\n"
        + table(["", *header], [[series.label, *row(series)] for series in group])
    )


def _tasks_after_turn(group: Sequence[Series]) -> str:
    return " or ".join(map(str, sorted({series.settings["turn_tasks"] for series in group})))


def _mixtures(group: Sequence[Series]) -> str:
    def figures(run: Record) -> list[float]:
        return [run["accuracy"], run["weightings"]["equal"][0], run["weightings"]["leak"][0]]

    def leading(run: Record) -> str:
        turns = leaders(run) if run["shares"] else []
        return ", ".join(f"{component} ({share:.2f})" for component, share in turns)

    rows = [
        [
            series.label,
            len(weights),
            *series.cells(figures),
            "; ".join(filter(None, map(leading, series.runs))),
        ]
        for series in group
        if len(weights := next(iter(series.runs[0]["test_weights"].values()))) > 1
    ]
    if not rows:
        return ""
    header = ["", "Components", "Own weights", "Equal weights", "By query labels (a leak)"]
    return (
        "### Weighting the components\n\n*Leaders*: for each turn, the component with most of the "
        "responsibility in training, and its share. Semicolons divide the seeds.\n\n"
        + table([*header, "Leaders"], rows)
    )


def _boundaries(group: Sequence[Series]) -> str:
    rows = [
        [series.label, *series.cells(lambda run: list(run["boundaries"].values()))]
        for series in group
        if all("boundaries" in run for run in series.runs)
    ]
    header = ["", "New tasks detected, %", "Continued tasks taken for new, %"]
    return "### Task boundaries\n\n" + table(header, rows) if rows else ""


def _all_classes(group: Sequence[Series]) -> str:
    rows = [
        [
            series.label,
            series.runs[0]["all_classes"]["classes"][-1],
            *(
                f"{percent(first)} → {percent(last)}"
                for first, last in series.mean(_first_and_last)
            ),
        ]
        for series in group
        if "all_classes" in series.runs[0]
    ]
    if not rows:
        return ""
    return (
        "### Every class in one model\n\nEach data set when its classes have just been taught, "
        "then among all classes.\n\n" + table(["", "Classes", *_columns(group)[:-2]], rows)
    )


def _first_and_last(run: Record) -> list[tuple[float, float]]:
    accuracy = run["all_classes"]["accuracy"]
    return [(row[-1], last) for row, last in zip(accuracy, accuracy[-1], strict=True)]
