"""`everken inspect`: how a source would be read."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from everken.cli import options
from everken.cli.output import note, print_json, print_table
from everken.errors import counted, printable, with_flags

if TYPE_CHECKING:
    from everken.sources.inspection import Inspection

_SHOWN = 5


def inspect(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A folder, a zip file, a list, Parquet or an .npz.")
    ],
    split: Annotated[
        str | None, Option(metavar="NAME", help="Only this split.", show_default="all")
    ] = None,
    text: Annotated[
        bool, Option("--text", help="Read it as a text model would: .txt files hold texts.")
    ] = False,
    format: options.Summary = options.SummaryFormat.table,
    columns: options.Group = options.COLUMNS,
) -> None:
    """Show how a source would be read: its layout, splits, classes and duplicates."""
    from everken.sources.inspection import inspect_source
    from everken.sources.reading import Reading

    reading = Reading(reads="text" if text else None, split=split, **columns)
    found = inspect_source(source, reading)
    if format == "json":
        print_json(found.to_dict() | {"notes": list(map(with_flags, found.notes))})
        return
    _print_splits(found)
    _print_left_out(found)
    _print_duplicates(found)
    for message in found.notes:
        note(with_flags(message))


def _print_splits(found: "Inspection") -> None:
    reports = found.splits.values()
    print(f"Layout  {found.layout}")
    if list(found.splits) != ["all"]:
        verbs = {"learn": found.learn, "evaluate": found.evaluate}
        taken = (f"{verb} takes {', '.join(some) or 'none'}" for verb, some in verbs.items())
        print(printable(f"Splits  {', '.join(found.splits)} ({'; '.join(taken)})"))
    labels = sorted({label for report in reports for label in report.classes})
    rows = [[label, *(report.classes.get(label, 0) for report in reports)] for label in labels]
    if any(report.unlabelled for report in reports):
        rows.append(["(no label)", *(report.unlabelled for report in reports)])
    print()
    print_table(["class", *("examples" if s == "all" else s for s in found.splits)], rows)
    total = sum(report.examples for report in reports)
    print(f"\n{counted(total, 'example')} of {counted(len(labels), 'class')}")
    for name, report in found.splits.items():
        if report.problem:
            print(printable(f"The {name} split cannot be read: {with_flags(report.problem)}"))


def _print_left_out(found: "Inspection") -> None:
    by_reason = defaultdict(list)
    for one in found.left_out:
        by_reason[one.reason].append(one.source)
    for reason, sources in by_reason.items():
        _print_some(f"Left out, {reason}", sources)


def _print_duplicates(found: "Inspection") -> None:
    kinds = defaultdict(list)
    for one in found.duplicates:
        where = "across splits" if one.across_splits else "within a split"
        kind = f"Duplicates {where}{', with different labels' if one.labels_differ else ''}"
        more = f" (and {len(one.copies) - 2:,} more)" if one.copies[2:] else ""
        kinds[kind].append(f"{one.copies[0].source} = {one.copies[1].source}{more}")
    for kind, lines in kinds.items():
        _print_some(kind, lines)


def _print_some(heading: str, lines: list[str]) -> None:
    print(f"\n{printable(heading)}: {len(lines):,}")
    for line in lines[:_SHOWN]:
        print(f"  {printable(line)}")
    if lines[_SHOWN:]:
        print(f"  and {len(lines) - _SHOWN:,} more, which --format json lists")
