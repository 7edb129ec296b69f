"""Commands for a pile of unlabelled items: what to label next, and sorting the rest."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import everken
from everken.cli import options
from everken.cli.output import note, percent, print_json, print_table, reading_progress, shown
from everken.errors import counted, printable

if TYPE_CHECKING:
    from everken.pile.results import Sorting, Suggestion

Pile = Annotated[
    list[Path],
    Argument(
        metavar="PILE...", help="Any sources of photos, texts or vectors. Labels are ignored."
    ),
]


def suggest(
    model: options.Model,
    pile: Pile,
    count: Annotated[int, Option(metavar="N", min=1, help="How many items to list.")] = 20,
    format: Annotated[
        options.RowFormat, Option(help="csv has a blank label column to fill in for `learn`.")
    ] = options.RowFormat.table,
    skip_bad: options.SkipBad = False,
    reading: options.Group = options.READING,
    encoding: options.Group = options.ANY_ENCODER,
) -> None:
    """List the items most worth labelling next, best first. MODEL need not exist yet."""
    classifier = everken.Classifier(model, **encoding)
    with reading_progress("Encoding", "predict", pile, reading) as progress:
        suggestions = classifier.suggest(
            pile, count=count, skip_bad=skip_bad, progress=progress, **reading
        )
    if not suggestions:
        note("the model already holds every item of the pile")
    elif not (classifier.path and classifier.path.exists()):
        same = f"; give `learn` the same --encoder {name}" if (name := encoding["encoder"]) else ""
        note(f"{model} does not exist yet, so there are no guesses{same}")
    _print_suggestions(suggestions, format)


def _print_suggestions(suggestions: list["Suggestion"], format: str) -> None:
    if format == "csv":
        from everken.pile.sheets import write_suggestions

        write_suggestions(suggestions, sys.stdout)
    elif format == "jsonl":
        for one in suggestions:
            print_json(one.to_dict(), indent=None)
    elif suggestions:
        print_table(
            ["item", "stands for", "guess", "probability"],
            ([shown(s), s.stands_for, s.label or "-", percent(s.probability)] for s in suggestions),
        )


def sort(
    model: options.Model,
    pile: Pile,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR|FILE",
            help="A new folder for copies of the photos, or a new .csv, .jsonl or .parquet.",
            show_default="only count",
        ),
    ] = None,
    link: Annotated[bool, Option("--link", help="Make symbolic links, not copies.")] = False,
    min_probability: Annotated[
        float | None,
        Option(
            help="A less likely guess goes to unsure.",
            show_default="0.7, or as a required precision decides",
        ),
    ] = None,
    format: options.Summary = options.SummaryFormat.table,
    skip_bad: options.SkipBad = False,
    reading: options.Group = options.READING,
    encoding: options.Group = options.ANY_ENCODER,
) -> None:
    """Sort a pile into classes, unsure items and new groups. No file of yours is changed."""
    with reading_progress("Encoding", "predict", pile, reading) as progress:
        sorting = everken.Classifier(model, **encoding).sort(
            pile,
            out=out,
            link=link,
            min_probability=min_probability,
            skip_bad=skip_bad,
            progress=progress,
            **reading,
        )
    if sorting.items[0].label is None:
        note(f"{model} {'has no classes' if model.exists() else 'does not exist'} yet")
    if format == "json":
        print_json(sorting.to_dict())
    else:
        _print_sorting(sorting, out)


def _print_sorting(sorting: "Sorting", out: Path | None) -> None:
    classes, groups, total = sorting.classes, sorting.new_groups, len(sorting.items)
    rows = [*classes.items(), *((name, len(items)) for name, items in groups.items())]
    print_table(["class or group", "items"], [*rows, ("unsure", len(sorting.unsure))])
    filed, grouped = sum(classes.values()), sum(map(len, groups.values()))
    where = printable(f" into {out}") if out else ""
    parts = {
        f"in {counted(len(classes), 'class')}": filed,
        f"in {counted(len(groups), 'new group')}": grouped,
        "unsure": len(sorting.unsure),
    }
    shares = ", ".join(f"{count:,} {place}" for place, count in parts.items() if count)
    print(f"\nSorted {counted(total, 'item')}{where}: {shares}.")
    if sorting.accuracy_range is None:
        print("An estimate of how many are right needs examples of two classes.")
        return
    among_filed = sorting.filed_accuracy_range
    rest = "" if among_filed is None else f", and {_rough(*among_filed)} of those filed in classes"
    print(f"Estimate: {_rough(*sorting.accuracy_range)} of the best guesses are right{rest}.")


def _rough(low: float, high: float) -> str:
    """In whole percent, rounded outwards."""
    return "100%" if low == 1 else f"{math.floor(100 * low)}% to {math.ceil(100 * high)}%"
